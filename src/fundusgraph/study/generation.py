"""Resolved settings of view generation, and their ids. docs/generation.md describes each."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.recipe import Preparation
from fundusgraph.study.specs import PREPARATION_VERSION, Teacher

# Raise one when its step would give other output for the same settings.
PRETRAINING_VERSION = 1
GENERATOR_VERSION = 1
SYNTHESIS_VERSION = 1

TINY = "tiny"


@dataclass(frozen=True)
class Pretraining:
    """The steps for which the tiny base model is trained from scratch."""

    autoencoder_steps: int = 400
    steps: int = 400


@dataclass(frozen=True)
class Tuning:
    """DreamBooth's settings, by default the paper's. No `lora_rank` tunes the whole U-Net."""

    steps: int = 15_000
    batch_size: int = 4
    learning_rate: float = 2e-6
    optimiser: str = "adamw_8bit"
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    prior_weight: float = 1.0
    lora_rank: int | None = None
    micro_batch_size: int | None = None
    gradient_checkpointing: bool = False

    @property
    def pictures_at_once(self) -> int:
        """The pictures in one forward pass. A step has instance images and class images."""
        return self.micro_batch_size or 2 * self.batch_size


@dataclass(frozen=True)
class Sampling:
    """The settings of image-to-image sampling, by which views are generated."""

    strength: float = 0.8
    steps: int = 50
    guidance: float = 7.5
    batch_size: int = 8
    shards: int = 16


@dataclass(frozen=True)
class GeneratorSet:
    """Diffusion models that learn one dataset's views, and add such views to another's.

    They learn from the dataset `teacher`, and generate for `source`. `base` is as the study writes
    it: `TINY`, a name on the hub, or a folder, which is then at `base_folder`.
    """

    name: str
    base: str
    teacher: Teacher
    source: Teacher
    base_folder: Path | None = None
    size: int = 512
    seed: int = 0
    pretraining: Pretraining = Pretraining()
    tuning: Tuning = Tuning()
    sampling: Sampling = Sampling()

    @property
    def preparation(self) -> Preparation:
        return Preparation(self.size, crop=self.source.dataset.fundus)

    @property
    def data_settings(self) -> list[object]:
        datasets = [self.teacher.dataset.id, self.source.dataset.id]
        return [datasets, self.preparation.settings, PREPARATION_VERSION, self.seed]

    @property
    def base_id(self) -> str:
        if self.base_folder:  # Its place differs between machines, and its content is checked.
            return f"given-{short_digest([self.name, self.base_folder.name])}"
        if self.base != TINY:
            return f"given-{short_digest(self.base)}"
        settings = [self.data_settings, asdict(self.pretraining), PRETRAINING_VERSION]
        return f"{TINY}-{short_digest(settings)}"

    def key(self, setting: str) -> str:
        """Return a setting's dotted key in a study file, for an error message."""
        return f"generators.{self.name}.{setting}"


@dataclass(frozen=True)
class GeneratorSpec:
    """One fine-tuned diffusion model, for a `view` (from 0) and, if given, one `grade`."""

    set: GeneratorSet
    view: int
    grade: int | None

    @property
    def name(self) -> str:
        return f"v{self.view + 1}" + ("" if self.grade is None else f"l{self.grade}")

    @property
    def prompt(self) -> str:
        return f"a photo of {self.name}sks {self._subject}"

    @property
    def class_prompt(self) -> str:
        return f"a photo of {self._subject}"

    @property
    def _subject(self) -> str:
        if self.grade is None:
            return "retina"
        severity = self.set.source.dataset.grades[self.grade].lower().removesuffix(" dr")
        return f"{severity} diabetic retinopathy"

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "base": self.set.base_id,
            "data": self.set.data_settings,
            "prompt": self.prompt,
            "tuning": _without(self.set.tuning, "micro_batch_size", "gradient_checkpointing"),
        }

    @cached_property
    def id(self) -> str:
        return f"{self.name}-{short_digest([self.settings, GENERATOR_VERSION])}"


@dataclass(frozen=True)
class Generated:
    """How a dataset's views are generated. `protocol` is by_grade or label_free.

    A `probe` has the generated views alone, and the source's grades shuffled among its eyes.
    """

    set: GeneratorSet
    protocol: str
    probe: bool = False

    @property
    def by_grade(self) -> bool:
        return self.protocol == "by_grade"

    @property
    def views(self) -> range:
        return range(1, self.set.teacher.dataset.views)

    def generator(self, view: int, grade: int) -> GeneratorSpec:
        """Return the generator that makes this view for an eye of this grade."""
        return GeneratorSpec(self.set, view, grade if self.by_grade else None)

    @property
    def generators(self) -> dict[str, GeneratorSpec]:
        grades = range(len(self.set.source.dataset.grades))
        used = (self.generator(view, grade) for view in self.views for grade in grades)
        return {spec.id: spec for spec in used}

    @cached_property
    def pictures_id(self) -> str:
        """The id of the generated pictures. A label-free probe shares its dataset's."""
        shuffled = self.probe and self.by_grade
        sampling = _without(self.set.sampling, "batch_size", "shards")
        settings = [list(self.generators), sampling, SYNTHESIS_VERSION]
        name = "shuffled" if shuffled else self.protocol
        return f"{self.set.source.dataset.name}-{name}-{short_digest(settings)}"

    @property
    def shards(self) -> dict[str, "Shard"]:
        shards = (Shard(self, index) for index in range(self.set.sampling.shards))
        return {shard.id: shard for shard in shards}


@dataclass(frozen=True)
class Shard:
    """One job's share of the pictures. `index` counts from 0."""

    generated: Generated
    index: int

    @cached_property
    def id(self) -> str:
        count = self.generated.set.sampling.shards
        return f"{self.generated.pictures_id}-{self.index + 1}of{count}"


def _without(spec: Tuning | Sampling, *names: str) -> dict[str, Any]:
    """Return the settings without those that only save memory, and so stay out of ids."""
    return {name: value for name, value in asdict(spec).items() if name not in names}
