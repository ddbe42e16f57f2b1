"""Opening and verifying model folders for grading."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import FormatError, listing
from fundusgraph.core.formats import MODEL, Record, StrPath
from fundusgraph.core.hashing import file_digest
from fundusgraph.data.quality.appearance import Appearance
from fundusgraph.grading.views import ViewOrder
from fundusgraph.metrics.calibration import Calibration
from fundusgraph.models.factory import find_class
from fundusgraph.study.layout import packed_segmenter
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import SegmenterMethod, SegmenterSet, SegmenterSpec
from fundusgraph.training.model_records import COPY_AGAIN, read_card, read_model, require_trusted

_COMPLETE = "Run its study again, which completes the folder without training."


@dataclass(frozen=True)
class ModelBundle:
    """A verified model folder: its records, recipe, calibration and segmenters, without weights.

    A folder without a card has no calibration.
    """

    folder: Path
    record: Record
    card: Record | None
    recipe: Recipe
    calibration: Calibration
    segmenters: SegmenterSet | None

    @property
    def grades(self) -> tuple[str, ...]:
        """The names of the grades, in order."""
        return tuple(self.record["grades"])

    @property
    def views(self) -> tuple[int, ...]:
        """The indices, from 0, of the dataset's views that the model takes."""
        return tuple(self.record["settings"]["views"])

    @property
    def dataset_views(self) -> int:
        """The number of views of an eye in the training dataset."""
        return self.card["data"]["views"] if self.card else len(self.views)

    @property
    def view_names(self) -> Sequence[str]:
        """The names of the views, if the training data was a table that named them."""
        return self.card["data"]["view_names"] if self.card else ()

    @property
    def view_order(self) -> ViewOrder:
        """The rule that puts an eye's photographs into the model's slots."""
        return ViewOrder(self.dataset_views, self.view_names)

    @property
    def fundus(self) -> bool:
        """Whether the model was trained on fundus photographs."""
        return not self.card or self.card["data"]["fundus"]

    @property
    def appearance(self) -> Appearance | None:
        """How the training photographs look, if the card records it."""
        stored = self.card and self.card.get("appearance")
        return Appearance(**stored) if stored else None

    @property
    def mask_size(self) -> int | None:
        """The side of the lesion mask that the model takes, if it takes one."""
        return self.card["segmenters"]["mask_size"] if self.card and self.segmenters else None


def open_models(
    folders: StrPath | Iterable[StrPath], trust: Collection[str] = ()
) -> list[ModelBundle]:
    """Open model folders, and verify their records and weights.

    Args:
        folders: One folder, or several of the same model, as the runs of one row are.
        trust: The modules outside fundusgraph that may be imported for the model's class.

    Example:
        (model,) = open_models("results/open/models/RUN_ID")
        print(model.grades, model.calibration.temperature)
    """
    paths = [Path(folders)] if isinstance(folders, str | PathLike) else [*map(Path, folders)]
    if not paths:
        raise FormatError("No model is named. Name a folder under a study's models/.")
    first, *others = map(_open, {folder.resolve(): folder for folder in paths}.values())
    for other in others:
        ours, theirs = _traits(first), _traits(other)
        if differing := [name for name in ours if ours[name] != theirs[name]]:
            raise FormatError(
                f"{first.folder} and {other.folder} cannot be averaged, as they differ in their "
                f"{' and '.join(differing)}. Name the splits of one row, which runs.csv lists."
            )
    target = first.record["settings"]["model"]["target"]
    require_trusted(first.folder, target, [trust] if isinstance(trust, str) else trust)
    find_class(target)
    return [first, *others]


def _open(folder: Path) -> ModelBundle:
    """Open and verify one model folder."""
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
    return ModelBundle(folder, record, card, recipe, calibration, segmenters)


def _require_model(folder: Path) -> None:
    """Raise a `FormatError` unless `folder` is a model's, and point to any model nearby."""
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
    """Raise a `FormatError` if a file is missing or has another checksum."""
    if not path.is_file() or file_digest(path) != checksum:
        raise FormatError(f"{path} is missing, or is not the file that was trained. {COPY_AGAIN}")


def _segmenters(folder: Path, packed: Record | None) -> SegmenterSet | None:
    """Verify the segmenters that a card lists as `packed`, and return their specs."""
    if not packed:
        return None
    if packed["ready_masks"]:
        raise FormatError(
            f"{folder} learnt from ready masks, so it has no segmenter to find lesions in new "
            "photographs. Train it on a dataset without 'masks'."
        )
    networks = []
    for task, stored in packed["networks"].items():
        _require_intact(path := packed_segmenter(folder, task), stored["weights_sha256"])
        method = SegmenterMethod.from_settings(stored["method"])
        recipe = Recipe.from_settings(stored["recipe"])
        networks.append(SegmenterSpec(task, method, recipe, (), weights=path))
    return SegmenterSet("packed", tuple(networks), **packed["options"])


def _traits(model: ModelBundle) -> dict[str, Any]:
    """Return all that must be equal between models that are averaged."""
    packed = (model.card or {}).get("segmenters") or {}
    return {
        "grades": model.grades,
        "model or its settings": model.record["settings"]["model"],
        "code": model.record["settings"].get("code"),
        "preparation": model.recipe.preparation,
        "views": model.views,
        "segmenters": [packed.get(key) for key in ("networks", "options", "mask_size")],
    }
