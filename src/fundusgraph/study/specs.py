"""Resolved settings, and the ids that follow from them.

An id hashes an item's own settings and the ids of what it rests on, so it is known before any
data exists. Names and labels for people stay out of it.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.recipe import Augmentation as Augmentation
from fundusgraph.study.recipe import BackboneSpec as BackboneSpec
from fundusgraph.study.recipe import Preparation as Preparation
from fundusgraph.study.recipe import Recipe as Recipe
from fundusgraph.study.recipe import without_defaults
from fundusgraph.study.sources import Source

if TYPE_CHECKING:
    from fundusgraph.study.generation import Generated

# Raise one when its step would give other output for the same settings.
SPLIT_METHOD_VERSION = 1
PREPARATION_VERSION = 1
PHANTOM_VERSION = 1
CHECK_VERSION = 1
SEGMENTER_VERSION = 1
FINDINGS_VERSION = 1
ANALYSIS_VERSION = 1

# The international clinical scale for diabetic retinopathy.
ICDR = ("No DR", "Mild", "Moderate", "Severe", "Proliferative")
# What a label table, or a pattern over its paths, can say about where a photograph belongs.
IDENTIFIERS = ("patient", "eye", "visit", "view")


@dataclass(frozen=True)
class PhantomSpec:
    """`annotated` phantoms come with a mask for each structure, and so can teach segmenters."""

    train_patients: int
    test_patients: int
    size: int = 128
    seed: int = 0
    annotated: bool = False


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
    """A dataset is drawn (`phantom`), listed in a user's `table`, `generated`, or in `folder`.

    `options` go to its reader. `published` has the publisher's count of each grade, by subset.
    `masks` is a folder of ready masks, which take the lesion segmenter's place. A `stand_in` is
    a folder of phantoms in the publisher's layout.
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
    masks: Path | None = None
    generated: "Generated | None" = None
    stand_in: bool = False

    @property
    def synthetic(self) -> bool:
        """Whether it rests on phantoms."""
        if made := self.generated:
            return made.set.source.dataset.synthetic or made.set.teacher.dataset.synthetic
        return self.phantom is not None or self.stand_in

    @property
    def label_files(self) -> list[Path]:
        """The user's files that say which eyes it has."""
        named = [value for value in self.options.values() if isinstance(value, Path)]
        return [self.table.labels] if self.table else named

    @cached_property
    def id(self) -> str:
        drawn = self.phantom and [without_defaults(self.phantom, ("annotated",)), PHANTOM_VERSION]
        settings: list[object] = [self.reader, self.views, len(self.grades), drawn]
        # Folders differ between machines. What the files hold is in each run's checksum.
        if self.options:
            settings += [{k: v.name if isinstance(v, Path) else v for k, v in self.options.items()}]
        if self.table:
            settings += [self.grades, {**asdict(self.table), "labels": None, "images": None}]
        if self.generated:
            settings += [self.generated.pictures_id, self.generated.probe]
        if self.stand_in:
            settings += ["stand-in", PHANTOM_VERSION]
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
    def validated(self) -> bool:
        return bool(self.validation_fraction or self.validate_on)

    @property
    def parts(self) -> dict[str, str]:
        """The part that each named subset goes to, before any is drawn."""
        named = {"train": self.train_on, "validation": self.validate_on, "test": self.test_on}
        return {subset: part for part, subsets in named.items() for subset in subsets}

    @property
    def settings(self) -> dict[str, Any]:
        """Later settings count only when set, so that stored splits keep their ids."""
        return without_defaults(self, ("validate_on", "train_fraction", "by"))


@dataclass(frozen=True)
class SplitSpec:
    dataset: DatasetSpec
    protocol: SplitProtocol
    number: int

    @cached_property
    def id(self) -> str:
        settings = [self.dataset.id, self.protocol.settings, self.number, SPLIT_METHOD_VERSION]
        return f"{self.dataset.name}-split{self.number}-{short_digest(settings)}"


@dataclass(frozen=True)
class CacheSpec:
    dataset: DatasetSpec
    preparation: Preparation

    @cached_property
    def id(self) -> str:
        settings = [self.dataset.id, self.preparation.settings, PREPARATION_VERSION]
        return f"{self.dataset.name}-{self.preparation.size}px-{short_digest(settings)}"


@dataclass(frozen=True)
class Teacher:
    """A dataset that a frozen network learns from; if `optional`, only where it is on disk."""

    dataset: DatasetSpec
    protocol: SplitProtocol
    optional: bool = False


@dataclass(frozen=True)
class Method:
    """A segmenter's network, and what it learns from. docs/segmentation.md describes each."""

    decoder: str = "light"
    widths: tuple[int, ...] = (64, 48, 32)
    even_lighting: bool = True
    loss: str = "bce_dice"
    patch: int | None = None
    samples: int | None = None
    validation_fraction: float = 0.1
    centres: bool = False
    sigma: float = 15.0
    healthy: int = 0

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**{**settings, "widths": tuple(settings.get("widths", cls.widths))})


@dataclass(frozen=True)
class SegmenterSpec:
    """One network. `task` is lesions, disc or fovea.

    With `weights`, a folder or a file of the user's, it is not trained. With `encoder_of`, it
    takes that segmenter's encoder, and trains only its own decoder.
    """

    task: str
    method: Method
    recipe: Recipe
    teachers: tuple[Teacher, ...]
    encoder_of: "SegmenterSpec | None" = None
    weights: Path | None = None
    # As the study writes it, which is the same on every machine.
    weights_name: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "method": without_defaults(self.method, ("healthy",)),
            "recipe": self.recipe.settings,
            "teachers": [] if self.weights else [it.dataset.id for it in self.teachers],
            "encoder_of": self.encoder_of and self.encoder_of.id,
            "weights": self.weights_name,
        }

    @cached_property
    def id(self) -> str:
        return f"{self.task}-{short_digest([self.settings, SEGMENTER_VERSION])}"


@dataclass(frozen=True)
class SegmenterSet:
    """The networks that are used together. What has no network is never found.

    With `half_turn`, lesions are the mean over the picture as it is and upside down.
    """

    name: str
    networks: tuple[SegmenterSpec, ...]
    threshold: float = 0.5
    half_turn: bool = False
    least_peak: float | None = None

    @property
    def settings(self) -> list[object]:
        rule = [self.threshold, self.half_turn, FINDINGS_VERSION, *filter(None, [self.least_peak])]
        return [[it.id for it in self.networks], *rule]

    @property
    def teachers(self) -> tuple[Teacher, ...]:
        """The datasets that it is trained and scored on."""
        return next((it.teachers for it in self.networks if not it.weights), ())

    @cached_property
    def id(self) -> str:
        return f"{self.name}-{short_digest(self.settings)}"


@dataclass(frozen=True)
class FindingsSpec:
    """Disc, fovea and lesions of each photograph, which is framed as `crop` says.

    With `mask_size`, each photograph's mask of all its lesions is kept too, at that size.
    """

    dataset: DatasetSpec
    segmenters: SegmenterSet
    crop: bool
    mask_size: int | None = None

    @cached_property
    def id(self) -> str:
        settings = [self.dataset.id, self.segmenters.settings, self.crop, PREPARATION_VERSION]
        settings += filter(None, [self.mask_size])
        return f"{self.dataset.name}-{short_digest([settings, bool(self.dataset.masks)])}"


@dataclass(frozen=True)
class ModelSpec:
    """`target` is "module:Class". `version` is raised by hand when the code's results change."""

    target: str
    version: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RunSpec:
    """One model trained on one split. `views` counts from 0.

    One that was trained elsewhere has its predictions in the file `imported`. One that is
    fine-tuned takes its first weights from the model folder `start_from`. For external validation,
    nothing is trained: the model of the run `model_of` is tested on this split.
    """

    model: ModelSpec
    recipe: Recipe
    split: SplitSpec
    views: tuple[int, ...]
    findings: FindingsSpec | None = None
    imported: Path | None = None
    start_from: Path | None = None
    # As the study writes it, which is the same on every machine.
    start_name: str = ""
    model_of: "RunSpec | None" = None

    @property
    def trained(self) -> "RunSpec":
        """The run that makes its model."""
        return self.model_of or self

    @property
    def dataset(self) -> DatasetSpec:
        return self.split.dataset

    @property
    def cache(self) -> CacheSpec:
        return CacheSpec(self.dataset, self.recipe.preparation)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "model": asdict(self.model),
            "recipe": self.recipe.settings,
            "views": list(self.views),
            "split": self.split.id,
            "cache": self.cache.id,
            **({"findings": self.findings.id} if self.findings else {}),
            **self._start,
        }

    @cached_property
    def id(self) -> str:
        if self.model_of:
            return f"{self.model_of.id}-on-{self.dataset.name}-{short_digest(self.settings)[:4]}"
        name = self.model.target.partition(":")[2].lower()
        return f"{self.dataset.name}-{name}-split{self.split.number}-{short_digest(self.settings)}"

    @property
    def _start(self) -> dict[str, str]:
        """Settings get published, and a user's paths should not."""
        if not self.start_from:
            return {}
        return {"start_from": self.start_from.name, "start_path": short_digest(self.start_name)}

    @property
    def first_weights(self) -> Path | None:
        """The user's file that training starts from, if any."""
        if self.start_from:
            return self.start_from / "weights.safetensors"
        return self.recipe.backbone.weights_file

    @property
    def seed(self) -> int:
        """The same for every model on a split, so that all see the same batches."""
        return int(short_digest([self.recipe.seed, self.split.number]), 16)


@dataclass(frozen=True)
class AnalysisSpec:
    """A look into a trained run. `lesions` is the figure's setting of that name."""

    kind: str
    run: RunSpec
    lesions: str = "segmented"

    @cached_property
    def id(self) -> str:
        return f"{self.run.id}-{self.kind}-{short_digest([self.lesions, ANALYSIS_VERSION])[:4]}"
