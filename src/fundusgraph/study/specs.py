"""Resolved settings, and the ids that follow from them.

An id hashes an item's own settings and the ids of what it rests on, so it is known before any
data exists. Names and labels for people stay out of it.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.sources import Source

# Raise one when its step would give other output for the same settings.
SPLIT_METHOD_VERSION = 1
PREPARATION_VERSION = 1
PHANTOM_VERSION = 1
CHECK_VERSION = 1

# The international clinical scale for diabetic retinopathy.
ICDR = ("No DR", "Mild", "Moderate", "Severe", "Proliferative")
# What a label table, or a pattern over its paths, can say about where a photograph belongs.
IDENTIFIERS = ("patient", "eye", "visit", "view")


@dataclass(frozen=True)
class Preparation:
    size: int = 224
    crop: bool = True


@dataclass(frozen=True)
class BackboneSpec:
    """`weights` is "pretrained", "random" or a file; `options` go to the network's constructor."""

    name: str = "resnet18.a1_in1k"
    weights: str = "pretrained"
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def weights_file(self) -> Path | None:
        return None if self.weights in ("pretrained", "random") else Path(self.weights).expanduser()


@dataclass(frozen=True)
class Augmentation:
    flip: bool = True
    rotation: float = 30.0
    zoom: float = 0.1
    brightness: float = 0.2
    saturation: float = 0.1


@dataclass(frozen=True)
class Recipe:
    """How a model is trained. docs/configuration.md describes each setting."""

    backbone: BackboneSpec = BackboneSpec()
    preparation: Preparation = Preparation()
    augmentation: Augmentation = Augmentation()
    epochs: int = 8
    batch_size: int = 16
    micro_batch_size: int | None = None
    optimiser: str = "adamw"
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    warmup: float = 0.2
    focal_gamma: float = 2.0
    select_by: str = "qwk"
    seed: int = 0

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        parts = {
            "backbone": BackboneSpec(**settings.get("backbone", {})),
            "preparation": Preparation(**settings.get("preparation", {})),
            "augmentation": Augmentation(**settings.get("augmentation", {})),
        }
        return cls(**{**settings, **parts})


@dataclass(frozen=True)
class PhantomSpec:
    train_patients: int
    test_patients: int
    size: int = 128
    seed: int = 0


@dataclass(frozen=True)
class LabelTable:
    """A user's own labels. docs/own-data.md describes each setting."""

    labels: Path
    images: Path | None = None
    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    pattern: str | None = None
    grade_map: Mapping[str, int | str] = field(default_factory=dict)
    eye_grade: str = "agreed"

    @property
    def root(self) -> Path:
        return self.images or self.labels.parent


@dataclass(frozen=True)
class DatasetSpec:
    """A dataset is drawn (`phantom`), listed in a user's `table`, or found in `folder`.

    `options` go to its reader. `published` has the publisher's count of each grade, by subset.
    """

    name: str
    title: str
    reader: str
    views: int
    grades: tuple[str, ...]
    folder: str | None = None
    phantom: PhantomSpec | None = None
    obtain: str = ""
    credit: str = ""
    caveat: str = ""
    table: LabelTable | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    sources: tuple[Source, ...] = ()
    published: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    allow: tuple[str, ...] = ()
    fundus: bool = True

    @property
    def synthetic(self) -> bool:
        return self.phantom is not None

    @property
    def label_files(self) -> list[Path]:
        """The user's files that say which eyes it has."""
        named = [value for value in self.options.values() if isinstance(value, Path)]
        return [self.table.labels] if self.table else named

    @property
    def id(self) -> str:
        drawn = self.phantom and [asdict(self.phantom), PHANTOM_VERSION]
        settings: list[object] = [self.reader, self.views, len(self.grades), drawn]
        # Folders differ between machines. What the files hold is in each run's checksum.
        if self.options:
            settings += [{k: v.name if isinstance(v, Path) else v for k, v in self.options.items()}]
        if self.table:
            settings += [self.grades, {**asdict(self.table), "labels": None, "images": None}]
        return f"{self.name}-{short_digest(settings)}"


@dataclass(frozen=True)
class SplitProtocol:
    """Which of the publisher's subsets to learn from and to test on.

    Without `test_on`, each split draws `test_fraction` of the eyes as its test set. Without
    `validate_on`, it draws `validation_fraction` of what then remains. `train_fraction` of the
    rest is trained on. No `train_on` means that the subsets are named after their parts.
    """

    train_on: tuple[str, ...]
    test_on: tuple[str, ...] = ()
    validation_fraction: float = 0.2
    test_fraction: float = 0.2
    validate_on: tuple[str, ...] = ()
    train_fraction: float = 1.0
    by: str = "patient"

    def given(self, subsets: Collection[str]) -> Self:
        """The protocol with its subsets named, now that the data is known."""
        if self.train_on:
            return self
        return replace(
            self,
            train_on=("train",),
            validate_on=("validation",) if "validation" in subsets else (),
            test_on=("test",) if "test" in subsets else (),
        )

    @property
    def parts(self) -> dict[str, str]:
        """The part that each named subset goes to, before any is drawn."""
        named = {"train": self.train_on, "validation": self.validate_on, "test": self.test_on}
        return {subset: part for part, subsets in named.items() for subset in subsets}

    @property
    def settings(self) -> dict[str, Any]:
        """Later settings count only when set, so that stored splits keep their ids."""
        unset = {"validate_on": (), "train_fraction": 1.0, "by": "patient"}
        return {key: value for key, value in asdict(self).items() if unset.get(key) != value}


@dataclass(frozen=True)
class SplitSpec:
    dataset: DatasetSpec
    protocol: SplitProtocol
    number: int

    @property
    def id(self) -> str:
        settings = [self.dataset.id, self.protocol.settings, self.number, SPLIT_METHOD_VERSION]
        return f"{self.dataset.name}-split{self.number}-{short_digest(settings)}"


@dataclass(frozen=True)
class CacheSpec:
    dataset: DatasetSpec
    preparation: Preparation

    @property
    def id(self) -> str:
        settings = [self.dataset.id, asdict(self.preparation), PREPARATION_VERSION]
        return f"{self.dataset.name}-{self.preparation.size}px-{short_digest(settings)}"


@dataclass(frozen=True)
class ModelSpec:
    """`target` is "module:Class". `version` is raised by hand when the code's results change."""

    target: str
    version: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RunSpec:
    """One model trained on one split. `views` counts from 0."""

    model: ModelSpec
    recipe: Recipe
    split: SplitSpec
    views: tuple[int, ...]

    @property
    def dataset(self) -> DatasetSpec:
        return self.split.dataset

    @property
    def cache(self) -> CacheSpec:
        return CacheSpec(self.dataset, self.recipe.preparation)

    @property
    def settings(self) -> dict[str, Any]:
        recipe = asdict(self.recipe)
        if file := self.recipe.backbone.weights_file:
            # Its folder differs between machines. Its content is in the run's checksum.
            recipe["backbone"]["weights"] = f"./{file.name}"
        return {
            "model": asdict(self.model),
            "recipe": recipe,
            "views": list(self.views),
            "split": self.split.id,
            "cache": self.cache.id,
        }

    @property
    def id(self) -> str:
        name = self.model.target.partition(":")[2].lower()
        return f"{self.dataset.name}-{name}-split{self.split.number}-{short_digest(self.settings)}"

    @property
    def seed(self) -> int:
        """The same for every model on a split, so that all see the same batches."""
        return int(short_digest([self.recipe.seed, self.split.number]), 16)
