"""Resolved settings, and the ids that follow from them.

An id hashes an item's own settings and the ids of what it rests on, so it is known before any
data exists. Names and labels for people stay out of it.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.dataset_specs import (
    DatasetSpec,
    DatasetUse,
)
from fundusgraph.study.recipe import (
    PREPARATION_VERSION,
    Preparation,
    Recipe,
    without_defaults,
)
from fundusgraph.study.split_protocol import SplitProtocol

# Raise one when its step would give other output for the same settings.
SPLIT_METHOD_VERSION = 1
CHECK_VERSION = 2
SEGMENTER_VERSION = 1
FINDINGS_VERSION = 1
ANALYSIS_VERSION = 1


@dataclass(frozen=True)
class SplitSpec:
    """One division of a dataset into training, validation and test eyes. `number` is from 1."""

    dataset: DatasetSpec
    protocol: SplitProtocol
    number: int

    @cached_property
    def id(self) -> str:
        settings = [self.dataset.id, self.protocol.settings, self.number, SPLIT_METHOD_VERSION]
        return f"{self.dataset.name}-split{self.number}-{short_digest(settings)}"


@dataclass(frozen=True)
class CacheSpec:
    """A dataset's photographs, prepared once in one way and stored as an array."""

    dataset: DatasetSpec
    preparation: Preparation

    @cached_property
    def id(self) -> str:
        settings = [self.dataset.id, self.preparation.settings, PREPARATION_VERSION]
        return f"{self.dataset.name}-{self.preparation.size}px-{short_digest(settings)}"


@dataclass(frozen=True)
class SegmenterMethod:
    """A segmenter's decoder, loss and sampling. docs/segmentation.md describes each setting."""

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
    """One segmentation network, whose `task` is lesions, disc or fovea.

    With `weights`, a folder or a file, it is not trained. With `encoder_of`, it takes that
    segmenter's encoder, and trains only its own decoder.
    """

    task: str
    method: SegmenterMethod
    recipe: Recipe
    training_sets: tuple[DatasetUse, ...]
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
            "teachers": [] if self.weights else [use.dataset.id for use in self.training_sets],
            "encoder_of": self.encoder_of and self.encoder_of.id,
            "weights": self.weights_name,
        }

    @cached_property
    def id(self) -> str:
        return f"{self.task}-{short_digest([self.settings, SEGMENTER_VERSION])}"


@dataclass(frozen=True)
class SegmenterSet:
    """The segmenters that are used together. A structure without a network is never found.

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
        return [[network.id for network in self.networks], *rule]

    @property
    def training_sets(self) -> tuple[DatasetUse, ...]:
        """The datasets that it is trained and scored on."""
        return next((network.training_sets for network in self.networks if not network.weights), ())

    @cached_property
    def id(self) -> str:
        return f"{self.name}-{short_digest(self.settings)}"


@dataclass(frozen=True)
class FindingsSpec:
    """The segmenters' output for a dataset: each photograph's disc, fovea and lesions.

    `crop` says how the photographs are framed. With `mask_size`, each photograph's mask of all its
    lesions is kept too, at that size.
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
    """A model class, named by `target` as "module:Class", and its keyword arguments.

    A shipped model's `version` rises when its results change.
    """

    target: str
    version: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RunSpec:
    """One model on one split. `views` counts from 0.

    A run is of one of five kinds. A trained run fits its own model, starting from the model folder
    `start_from` if it is fine-tuned. An external run tests the model of the run `model_of` on
    another dataset. An imported run reads its predictions from the file `imported`. An ensemble
    averages the predictions of its `members`. A tuned run takes the predictions of the one among
    its `candidates` that validates best, and has the first one's settings until then. An external
    test of a tuned run has candidates too.

    `code` is the hash of the code of a user's own model. `chosen_by` is the id of the run whose
    sweep has chosen this one.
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
    members: tuple["RunSpec", ...] = ()
    code: str | None = None
    candidates: tuple["RunSpec", ...] = ()
    chosen_by: str = ""

    @property
    def kind(self) -> Literal["trained", "external", "imported", "ensemble", "tuned"]:
        if self.members:
            return "ensemble"
        if self.candidates and not self.model_of:
            return "tuned"
        return "imported" if self.imported else "external" if self.model_of else "trained"

    @property
    def has_model(self) -> bool:
        """Whether a network of the study makes its predictions."""
        return self.kind in ("trained", "external", "tuned")

    @property
    def alternatives(self) -> tuple["RunSpec", ...]:
        """The runs whose models may make its predictions: its candidates, or else itself."""
        return self.candidates or (self,)

    def chosen(self, model: str) -> "RunSpec":
        """The candidate whose model has this id, or the run itself if none has."""
        found = (run for run in self.candidates if run.trained.id == model)
        return next((replace(run, chosen_by=self.id) for run in found), self)

    @property
    def trained(self) -> "RunSpec":
        """The run that trains its model, which is itself unless it is external."""
        return self.model_of or self

    @property
    def dataset(self) -> DatasetSpec:
        return self.split.dataset

    @property
    def cache(self) -> CacheSpec:
        return CacheSpec(self.dataset, self.recipe.preparation)

    @property
    def settings(self) -> dict[str, Any]:
        """The values that enter its id and its stored records."""
        return {
            "model": asdict(self.model),
            "recipe": self.recipe.settings,
            "views": list(self.views),
            "split": self.split.id,
            "cache": self.cache.id,
            **({"findings": self.findings.id} if self.findings else {}),
            **self._start,
            **({"code": self.code} if self.code else {}),
            **({"candidates": [run.id for run in self.candidates]} if self.candidates else {}),
        }

    @cached_property
    def id(self) -> str:
        if self.model_of:
            return f"{self.model_of.id}-on-{self.dataset.name}-{short_digest(self.settings)[:4]}"
        name = self.model.target.partition(":")[2].lower() + "-sweep" * bool(self.candidates)
        return f"{self.dataset.name}-{name}-split{self.split.number}-{short_digest(self.settings)}"

    @property
    def _start(self) -> dict[str, str]:
        """The settings for fine-tuning. The path is hashed, as settings get published."""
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
        """The random seed, which all models on a split share so that they see the same batches."""
        return int(short_digest([self.recipe.seed, self.split.number]), 16)


@dataclass(frozen=True)
class AnalysisSpec:
    """An analysis of a trained run, for a figure of this `kind` with this `lesions` setting."""

    kind: str
    run: RunSpec
    lesions: str = "segmented"

    @cached_property
    def id(self) -> str:
        run = self.run.chosen_by or self.run.id  # The id is needed before a sweep has chosen.
        return f"{run}-{self.kind}-{short_digest([self.lesions, ANALYSIS_VERSION])[:4]}"
