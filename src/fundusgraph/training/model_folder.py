"""A trained model on disk: its weights, its history, and a record of how it was made."""

import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_file, atomic_folder
from fundusgraph.core.formats import MODEL, Record, StrPath
from fundusgraph.core.hashing import file_digest
from fundusgraph.metrics.history import History, write_history
from fundusgraph.models import GradingModel
from fundusgraph.models.backbones.published import PublishedBackbone
from fundusgraph.models.factory import build_from_recipe
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import ModelSpec
from fundusgraph.training.model_records import read_model, require_trusted


def save_model(
    folder: Path, weights: Mapping[str, Tensor], history: History, record: Mapping[str, Any]
) -> None:
    """Write a model folder atomically."""
    with atomic_folder(folder) as partial:
        checksum = write_weights(partial, weights)
        write_history(partial / "history.csv", history)
        MODEL.write(partial, {**record, "weights_sha256": checksum})


def write_weights(folder: Path, weights: Mapping[str, Tensor]) -> str:
    """Write `weights.safetensors` into `folder`, and return its SHA-256."""
    path = folder / "weights.safetensors"
    with atomic_file(path) as file:
        file.write_bytes(
            save({name: tensor.cpu().contiguous() for name, tensor in weights.items()})
        )
    return file_digest(path)


def published_weights(record: Record, model: GradingModel) -> dict[str, Tensor]:
    """The tensors of the public backbone that a model folder names in place of holding them."""
    if "published_backbone" not in record:
        return {}
    weights, wanted = (
        PublishedBackbone(**record["published_backbone"]).weights(),
        model.state_dict(),
    )
    return {name: tensor for name, tensor in weights.items() if name in wanted}


def load_model(folder: StrPath, trust: Collection[str] = ()) -> GradingModel:
    """Load a trained grading model from its folder, on the CPU and in eval mode.

    Nothing is downloaded, except a public backbone that the folder names.

    Args:
        folder: A model folder, such as one under a study's `models/`.
        trust: Modules from outside fundusgraph that may be imported for the model's class. A
            module that is already imported needs no mention.

    Example:
        >>> model = load_model("my-model", trust=["mine"])
        >>> probabilities = model(batch).probabilities
    """
    folder = Path(folder)
    record = read_model(folder)
    target = record["settings"]["model"]["target"]
    if target.partition(":")[0] not in sys.modules:
        require_trusted(folder, target, trust)
    settings = record["settings"]
    spec, recipe = ModelSpec(**settings["model"]), Recipe.from_settings(settings["recipe"])
    model = build_from_recipe(spec, recipe, len(settings["views"]), len(record["grades"]), False)
    path = folder / "weights.safetensors"
    try:
        model.load_state_dict({**published_weights(record, model), **load_file(path)})
    except (OSError, RuntimeError, SafetensorError) as error:
        raise FormatError(
            f"{path} is damaged, or the model's code has changed "
            f"({' '.join(str(error).split())[:200]}). Delete {folder} and run the workflow."
        ) from None
    return model.eval()
