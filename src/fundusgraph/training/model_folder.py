"""A trained model on disk: its weights, its history, and a record of how it was made."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_file, atomic_folder, write_text
from fundusgraph.core.formats import MODEL
from fundusgraph.core.hashing import file_digest
from fundusgraph.metrics.history import write_history
from fundusgraph.models import GradingModel
from fundusgraph.models.factory import build_from_recipe
from fundusgraph.study.specs import ModelSpec, Recipe
from fundusgraph.training.loop import Fitted


def save_model(folder: Path, fitted: Fitted, record: Mapping[str, Any]) -> None:
    with atomic_folder(folder) as partial:
        checksum = write_weights(partial, fitted.weights)
        write_history(partial / "history.csv", fitted.history)
        MODEL.write(partial, {**record, "weights_sha256": checksum})


def write_weights(folder: Path, weights: Mapping[str, Tensor]) -> str:
    """Returns the file's checksum."""
    path = folder / "weights.safetensors"
    with atomic_file(path) as file:
        file.write_bytes(
            save({name: tensor.cpu().contiguous() for name, tensor in weights.items()})
        )
    return file_digest(path)


def write_seen(folder: Path, checksums: Iterable[str]) -> None:
    write_text(folder / "seen.txt", "".join(f"{checksum}\n" for checksum in sorted(checksums)))


def read_seen(folder: Path) -> set[str] | None:
    """The checksums of the files that the model has learnt from, if its folder lists them."""
    path = folder / "seen.txt"
    return set(path.read_text(errors="replace").split()) if path.is_file() else None


def load_model(folder: Path) -> GradingModel:
    """The model in eval mode, on the CPU. Nothing is downloaded."""
    record = MODEL.read(folder)
    settings = record["settings"]
    spec, recipe = ModelSpec(**settings["model"]), Recipe.from_settings(settings["recipe"])
    model = build_from_recipe(spec, recipe, len(settings["views"]), len(record["grades"]), False)
    path = folder / "weights.safetensors"
    try:
        model.load_state_dict(load_file(path))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise FormatError(
            f"{path} is damaged, or the model's code has changed "
            f"({' '.join(str(error).split())[:200]}). Delete {folder} and run the workflow."
        ) from None
    return model.eval()
