"""Datasets' resolved settings and ids, with those of the pools and generators that make some."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.generation import (
    GENERATOR_VERSION,
    PRETRAINING_VERSION,
    SYNTHESIS_VERSION,
    TINY,
    Pretraining,
    Sampling,
    Tuning,
)
from fundusgraph.study.recipe import PREPARATION_VERSION, Preparation, without_defaults
from fundusgraph.study.sources import Source
from fundusgraph.study.split_protocol import SplitProtocol

# Raise it when the same settings would draw other phantoms.
PHANTOM_VERSION = 1

# The international clinical scale for diabetic retinopathy.
ICDR = ("No DR", "Mild", "Moderate", "Severe", "Proliferative")
# What a label table, or a pattern over its paths, can say about where a photograph belongs.
IDENTIFIERS = ("patient", "eye", "visit", "view")


@dataclass(frozen=True)
class PhantomSpec:
    """The settings of a dataset of drawn phantoms. `annotated` ones come with true masks."""

    train_patients: int
    test_patients: int
    size: int = 128
    seed: int = 0
    annotated: bool = False


@dataclass(frozen=True)
class LabelTable:
    """How to read a user's own table of labels. docs/own-data.md describes each setting."""

    labels: Path
    images: Path | None = None
    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    pattern: str | None = None
    grade_map: Mapping[str, int | str] = field(default_factory=dict)
    eye_grade: str = "agreed"
    encoding: str | None = None

    @property
    def root(self) -> Path:
        """The folder in which the photographs are sought."""
        return self.images or self.labels.parent


@dataclass(frozen=True)
class DatasetSpec:
    """A dataset's resolved settings.

    A dataset is drawn (`phantom`), listed in a user's `table`, `generated`, or in `folder`.

    A `pool` joins other datasets. `options` go to a dataset's reader. `published` has the
    publisher's count of each grade, by subset. `masks` is a folder of ready masks, which take the
    lesion segmenter's place. A `stand_in` is a folder of phantoms in the publisher's layout.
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
    pool: "Pool | None" = None

    @property
    def assembled(self) -> bool:
        """Whether its manifest is made from other datasets', and not read from a folder."""
        return bool(self.generated or self.pool)

    @property
    def origins(self) -> list["DatasetSpec"]:
        """The datasets that it takes its photographs and test sets from, or else itself."""
        if self.pool:
            return [member.dataset for member in self.pool.members]
        return [self.generated.set.source.dataset if self.generated else self]

    @property
    def synthetic(self) -> bool:
        """Whether it rests on phantoms."""
        if made := self.generated:
            return made.set.source.dataset.synthetic or made.set.teacher.dataset.synthetic
        if self.pool:
            return any(member.synthetic for member in self.origins)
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
            table = without_defaults(self.table, ("encoding",))
            settings += [self.grades, {**table, "labels": None, "images": None}]
        if self.generated:
            settings += [self.generated.pictures_id, self.generated.probe]
        if self.pool:
            settings += self.pool.settings
        if self.stand_in:
            settings += ["stand-in", PHANTOM_VERSION]
        return f"{self.name}-{short_digest(settings)}"


@dataclass(frozen=True)
class DatasetUse:
    """A dataset with its split protocol. An `optional` one is used only if it is on disk."""

    dataset: DatasetSpec
    protocol: SplitProtocol
    optional: bool = False


@dataclass(frozen=True)
class Pool:
    """Datasets that are trained on together, each split by its own protocol.

    The member that is `left_out` is not learnt from. Its training and validation eyes are then the
    pool's test set, so that a recipe is tried on another camera and on no member's test set.
    """

    members: tuple[DatasetUse, ...]
    left_out: str | None = None

    @property
    def settings(self) -> list[object]:
        """The values that enter the pool's id."""
        return [
            [[member.dataset.id, member.protocol.settings] for member in self.members],
            self.left_out,
        ]

    @property
    def protocol(self) -> SplitProtocol:
        """A summary of the members' protocols, for reports. No split is drawn by it."""
        learnt = [use for use in self.members if use.dataset.name != self.left_out]
        if self.left_out:
            tested = [(use, use.protocol.train_on) for use in self.members if use not in learnt]
        else:
            tested = [(use, use.protocol.test_on) for use in self.members]
        drawn = not self.left_out and not all(names for _, names in tested)
        return SplitProtocol(
            train_on=tuple(
                pooled_name(use, name) for use in learnt for name in use.protocol.train_on
            ),
            test_on=()
            if drawn
            else tuple(pooled_name(use, name) for use, names in tested for name in names),
            validation_fraction=max(use.protocol.validation_fraction for use in learnt),
            test_fraction=max(use.protocol.test_fraction for use in self.members),
            by="patient" if all(use.protocol.by == "patient" for use in learnt) else "photograph",
            folds=None if self.left_out else self.members[0].protocol.folds,
        )


def pooled_name(member: DatasetUse, name: str) -> str:
    """Return a pool's name for an eye, a patient or a subset of one of its members."""
    return f"{member.dataset.name}/{name}"


@dataclass(frozen=True)
class GeneratorSet:
    """Diffusion models that learn one dataset's views, and add such views to another's.

    They learn from the dataset `teacher`, and generate for `source`. `base` is as the study writes
    it: `TINY`, a name on the hub, or a folder, which is then at `base_folder`.
    """

    name: str
    base: str
    teacher: DatasetUse
    source: DatasetUse
    base_folder: Path | None = None
    size: int = 512
    seed: int = 0
    pretraining: Pretraining = field(default_factory=Pretraining)
    tuning: Tuning = field(default_factory=Tuning)
    sampling: Sampling = field(default_factory=Sampling)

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
