"""Reading and validating the records in a model folder, which may come from anyone."""

from collections.abc import Collection
from pathlib import Path

from fundusgraph.core.errors import FormatError, listing
from fundusgraph.core.formats import CARD, MODEL, Record
from fundusgraph.core.sources import is_shipped
from fundusgraph.study.documents import faults
from fundusgraph.study.ready import PACKAGED

COPY_AGAIN = "Copy the model's whole folder again."
# The only repositories that a model folder from outside the package may download from.
_PUBLIC_BACKBONES = ("timm/vit_small_patch14_dinov2.lvd142m",)


def read_model(folder: Path) -> Record:
    """Read and validate the folder's `model.json`."""
    record = MODEL.read(folder)
    if "diverged" in record:
        raise FormatError(
            f"{folder} has no weights, because its training diverged when a sweep tried it. Use "
            "a lower learning_rate. To train it again, for example with precision=float32, delete "
            "the folder and run the workflow."
        )
    _require_valid(
        MODEL.path(folder),
        faults(record, "model", "model") or faults(record["settings"]["recipe"], "recipe"),
    )
    repository = record.get("published_backbone", {}).get("repository")
    packaged = folder.resolve().is_relative_to(PACKAGED.resolve())
    if repository not in (None, *_PUBLIC_BACKBONES) and not packaged:
        raise FormatError(
            f"{MODEL.path(folder)} asks for a download from the repository '{repository}', which "
            "is not allowed. Ask its author for a folder that holds all its weights."
        )
    return record


def read_card(folder: Path, record: Record) -> Record | None:
    """Read and validate the model card, or return None if the folder has none."""
    if not CARD.path(folder).exists():
        return None
    card = CARD.read(folder)
    _require_valid(CARD.path(folder), faults(card, "card", "model") or _card_faults(card, record))
    if card["weights_sha256"] != record["weights_sha256"]:
        raise FormatError(f"{CARD.path(folder)} is the card of another model. {COPY_AGAIN}")
    return card


def require_trusted(folder: Path, target: str, trusted: Collection[str]) -> None:
    """Raise unless the class `target` is shipped, or lies in a `trusted` module or package."""
    module = target.partition(":")[0]
    names = (name.partition(":")[0].removesuffix(".py") for name in trusted)
    if not is_shipped(target) and not any(f"{module}.".startswith(f"{name}.") for name in names):
        raise FormatError(
            f"{MODEL.path(folder)} names the class {target}, which does not come with fundusgraph. "
            f"Loading it would run the module '{module}'. If you trust that code, say so with "
            f"--trust {module}, or in Python with trust=['{module}']."
        )


def _card_faults(card: Record, record: Record) -> list[str]:
    """Problems of a model card that its schema cannot express."""
    calibration = card["calibration"]
    found = [
        f"calibration.{name}: the values are not in rising order."
        for name, values in calibration.items()
        if isinstance(values, list) and name != "offsets" and values != sorted(values)
    ]
    if len(calibration.get("offsets", ())) not in (0, len(record["grades"])):
        found.append("calibration.offsets: each of the model's grades needs one.")
    if len(calibration.get("cuts", ())) not in (0, wanted := len(record["grades"]) - 1):
        found.append(f"calibration.cuts: the model's grades need {wanted} of them.")
    for task, network in (card["segmenters"] or {}).get("networks", {}).items():
        found += [
            f"The {task} segmenter's {fault}" for fault in faults(network["recipe"], "recipe")
        ]
    return found


def _require_valid(path: Path, found: list[str]) -> None:
    if found:
        raise FormatError(f"{path} is damaged. {COPY_AGAIN} Its faults:{listing(found)}")
