"""A model folder, opened for grading."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import FormatError, listing
from fundusgraph.core.formats import MODEL, Record
from fundusgraph.core.hashing import file_digest
from fundusgraph.data.quality.appearance import Appearance
from fundusgraph.metrics.calibration import Calibration
from fundusgraph.models.factory import find_class
from fundusgraph.study.layout import packed_segmenter
from fundusgraph.study.specs import Method, Recipe, SegmenterSet, SegmenterSpec
from fundusgraph.training.model_records import COPY_AGAIN, read_card, read_model, require_trusted

_COMPLETE = "Run its study again, which completes the folder without training."


@dataclass(frozen=True)
class Trained:
    """A folder from before there were cards has none, and so no calibration."""

    folder: Path
    record: Record
    card: Record | None
    recipe: Recipe
    calibration: Calibration
    segmenters: SegmenterSet | None

    @property
    def grades(self) -> tuple[str, ...]:
        return tuple(self.record["grades"])

    @property
    def views(self) -> tuple[int, ...]:
        """Which of its dataset's views it takes, from 0."""
        return tuple(self.record["settings"]["views"])

    @property
    def dataset_views(self) -> int:
        return self.card["data"]["views"] if self.card else len(self.views)

    @property
    def view_names(self) -> Sequence[str]:
        return self.card["data"]["view_names"] if self.card else ()

    @property
    def fundus(self) -> bool:
        return not self.card or self.card["data"]["fundus"]

    @property
    def appearance(self) -> Appearance | None:
        stored = self.card and self.card.get("appearance")
        return Appearance(**stored) if stored else None

    @property
    def mask_size(self) -> int | None:
        return self.card["segmenters"]["mask_size"] if self.card and self.segmenters else None


def open_models(folders: Sequence[Path], trust: Collection[str] = ()) -> list[Trained]:
    """Several must be the same model, as the runs of one row are.

    A model that is not shipped needs its module named in `trust`, and that is then imported.
    """
    if not folders:
        raise FormatError("No model is named. Name a folder under a study's models/.")
    first, *others = (_open(it) for it in {it.resolve(): it for it in folders}.values())
    for other in others:
        ours, theirs = _traits(first), _traits(other)
        if differing := [name for name in ours if ours[name] != theirs[name]]:
            raise FormatError(
                f"{first.folder} and {other.folder} cannot be averaged, as they differ in their "
                f"{' and '.join(differing)}. Name the splits of one row, which runs.csv lists."
            )
    target = first.record["settings"]["model"]["target"]
    require_trusted(first.folder, target, trust)
    find_class(target)
    return [first, *others]


def _open(folder: Path) -> Trained:
    _require_model(folder)
    record = read_model(folder)
    card = read_card(folder, record)
    try:
        _require_intact(folder / "weights.safetensors", record["weights_sha256"])
        if "findings" in record["settings"] and not card:
            raise FormatError(f"{folder} lacks the segmenters that its model needs. {_COMPLETE}")
        calibration = Calibration(**card["calibration"]) if card else Calibration()
        segmenters = _segmenters(folder, card["segmenters"]) if card else None
        recipe = Recipe.from_settings(record["settings"]["recipe"])
    except TypeError as error:
        raise FormatError(f"A record in {folder} is damaged ({error!r}). {COPY_AGAIN}") from None
    return Trained(folder, record, card, recipe, calibration, segmenters)


def _require_model(folder: Path) -> None:
    if MODEL.path(folder).is_file():
        return
    if not folder.exists():
        raise FormatError(f"{folder} does not exist. Name a folder under a study's models/.")
    if folder.is_file() and MODEL.path(folder.parent).is_file():
        raise FormatError(f"{folder} is one file of a model. Name its folder, {folder.parent}.")
    inside = [*folder.glob("*/model.json"), *folder.glob("models/*/model.json")]
    if inside:
        names = sorted(str(path.parent) for path in inside)
        raise FormatError(f"{folder} is not a model, but holds some. Name one:{listing(names)}")
    raise FormatError(
        f"{folder} is not a trained model's folder: it has no model.json. Weights alone, such as "
        "a backbone's, have no trained head and no grades. Name a folder under a study's models/, "
        "or train one from those weights with the recipe's backbone.weights."
    )


def _require_intact(path: Path, checksum: str) -> None:
    if not path.is_file() or file_digest(path) != checksum:
        raise FormatError(f"{path} is missing, or is not the file that was trained. {COPY_AGAIN}")


def _segmenters(folder: Path, packed: Record | None) -> SegmenterSet | None:
    if not packed:
        return None
    if packed["ready_masks"]:
        raise FormatError(
            f"{folder} learnt from ready masks, so it has no segmenter to find lesions in new "
            "photographs. Train it on a dataset without 'masks'."
        )
    networks = []
    for task, own in packed["networks"].items():
        _require_intact(path := packed_segmenter(folder, task), own["weights_sha256"])
        method, recipe = Method.from_settings(own["method"]), Recipe.from_settings(own["recipe"])
        networks.append(SegmenterSpec(task, method, recipe, (), weights=path))
    return SegmenterSet("packed", tuple(networks), **packed["options"])


def _traits(model: Trained) -> dict[str, Any]:
    packed = (model.card or {}).get("segmenters") or {}
    return {
        "grades": model.grades,
        "model or its settings": model.record["settings"]["model"],
        "code": model.record["settings"].get("code"),
        "preparation": model.recipe.preparation,
        "views": model.views,
        "segmenters": [packed.get(key) for key in ("networks", "options", "mask_size")],
    }
