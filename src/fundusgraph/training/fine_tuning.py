"""Fine-tuning: starting a run from a trained model's folder."""

from pathlib import Path

from fundusgraph.core.errors import ConfigError, DataError, listing
from fundusgraph.core.formats import MODEL
from fundusgraph.core.progress import say
from fundusgraph.data.check.overlap import signatures_of
from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.eyes import RunData
from fundusgraph.models import GradingModel
from fundusgraph.models.backbones.base import backbones
from fundusgraph.models.backbones.weights import read_weights
from fundusgraph.study.recipe import Preparation, Recipe
from fundusgraph.training.model_folder import published_weights


def load_matching_weights(model: GradingModel, folder: Path) -> None:
    """Load each tensor whose name and shape fit. Backbones must fit whole, but a head need not."""
    record, stored = MODEL.read(folder), read_weights(folder / "weights.safetensors")
    current, stored = model.state_dict(), {**published_weights(record, model), **stored}
    fitting = {k: v for k, v in stored.items() if k in current and v.shape == current[k].shape}
    fresh = [name for name in current if name not in fitting]
    inner = tuple(
        f"{name}." for name, module in model.named_modules() if module in backbones(model)
    )
    if not fitting or any(name.startswith(inner) for name in fresh):
        settings = record["settings"]
        raise ConfigError(
            f"{folder} holds {settings['model']['target'].partition(':')[2]} with the backbone "
            f"{settings['recipe']['backbone']['name']}, whose weights do not fit the model that is "
            "to start from it. Give both the same model and backbone, with the same options."
        )
    model.load_state_dict(fitting, strict=False)
    layers = list(dict.fromkeys(name.rpartition(".")[0] or name for name in fresh))
    anew = f" These layers do not fit, and start anew:{listing(layers)}" if layers else ""
    say(f"Starting from {folder}.{anew}")


def compare_preparation(preparation: Preparation, folder: Path) -> None:
    """Warn if the model in `folder` was trained on pictures with other cropping or colours.

    Another size is fine, as a network adapts to that.
    """
    theirs = Recipe.from_settings(MODEL.read(folder)["settings"]["recipe"]).preparation
    for key in ("crop", "enhance", "normalise"):
        if (value := getattr(theirs, key)) != getattr(preparation, key):
            say(
                f"{folder} has learnt with preparation.{key} {str(value).lower()}, and will now "
                "see other pictures. Unless you mean that, set the same in the recipe."
            )


def require_unseen_test_set(data: RunData, folder: Path) -> None:
    """Raise if the model in `folder` was trained on a test photograph of this run, or a copy."""
    if (seen := TrainingHashes.read(folder)) is None:
        say(f"{folder} does not list what it has learnt from, so a leak cannot be ruled out.")
        return

    signatures = signatures_of(data.layout, data.run.dataset)

    def known(part: str) -> list[str]:
        images = (
            image
            for eye in data.split.samples(data.manifest, part)
            for image in eye.images
            if image
        )
        contents = {image: data.manifest.checksums[image] for image in images}
        return [
            image for image, key in contents.items() if seen.holds(key, signatures.get(key, b""))
        ]

    if leaked := known("test"):
        raise DataError(
            f"{folder} has learnt from {len(leaked):,} test photographs of {data.run.id}. Use "
            f"another model, or take them out of the test set:{listing(leaked, 5)}"
        )
    if not data.run.model_of and (leaked := known("validation")):
        say(
            f"{folder} has learnt from {len(leaked):,} validation photographs of {data.run.id}, so "
            "its temperature and thresholds will be too hopeful."
        )
