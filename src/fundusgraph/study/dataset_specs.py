"""A dataset's resolved settings, and how it is split."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.recipe import without_defaults
from fundusgraph.study.sources import Source

if TYPE_CHECKING:
    from fundusgraph.study.generation import Generated
    from fundusgraph.study.specs import SegmenterSet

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
class SplitProtocol:
    """Which of the publisher's subsets to learn from and to test on.

    Without `test_on`, each split draws `test_fraction` of the eyes as its test set. Without
    `validate_on`, it draws `validation_fraction` of what then remains. `train_fraction` of the
    rest is trained on. No `train_on` means that the subsets are named after their parts.

    With `folds`, every named subset is in `train_on`, and split n tests fold n of them. Patients
    whom the lesion network of `train_only` has seen are in no validation or test set.
    """

    train_on: tuple[str, ...]
    test_on: tuple[str, ...] = ()
    validation_fraction: float = 0.2
    test_fraction: float = 0.2
    validate_on: tuple[str, ...] = ()
    train_fraction: float = 1.0
    by: str = "patient"
    folds: int | None = None
    train_only: "SegmenterSet | None" = None

    def given(self, subsets: Collection[str]) -> Self:
        """Return the protocol with its subsets named, for data that has these `subsets`."""
        if self.train_on:
            return self
        if self.folds:
            parts = [part for part in ("validation", "test") if part in subsets]
            return replace(self, train_on=("train", *parts))
        return replace(
            self,
            train_on=("train",),
            validate_on=("validation",) if "validation" in subsets else (),
            test_on=("test",) if "test" in subsets else (),
        )

    @property
    def validated(self) -> bool:
        """Whether its splits have a validation set."""
        return bool(self.validation_fraction or self.validate_on)

    @property
    def parts(self) -> dict[str, str]:
        """The part that each named subset goes to, before any is drawn."""
        named = {"train": self.train_on, "validation": self.validate_on, "test": self.test_on}
        return {subset: part for part, subsets in named.items() for subset in subsets}

    @property
    def settings(self) -> dict[str, Any]:
        """The values that enter a split's id. Newer ones do so only when they are set."""
        later = ("validate_on", "train_fraction", "by", "folds", "train_only")
        settings = without_defaults(replace(self, train_only=None), later)
        # What the network has seen is in the split's checksum, as the data is.
        return {**settings, "train_only": self.train_only.name} if self.train_only else settings


@dataclass(frozen=True)
class Teacher:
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

    members: tuple[Teacher, ...]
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
            else tuple(pooled_name(use, n) for use, names in tested for n in names),
            validation_fraction=max(use.protocol.validation_fraction for use in learnt),
            test_fraction=max(use.protocol.test_fraction for use in self.members),
            by="patient" if all(use.protocol.by == "patient" for use in learnt) else "photograph",
            folds=None if self.left_out else self.members[0].protocol.folds,
        )


def pooled_name(member: Teacher, name: str) -> str:
    """Return a pool's name for an eye, a patient or a subset of one of its members."""
    return f"{member.dataset.name}/{name}"
