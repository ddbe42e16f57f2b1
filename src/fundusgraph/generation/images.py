"""Which photographs teach a generator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.hashing import digest
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.overlap import Checked, tested_contents
from fundusgraph.data.checked import load_checked
from fundusgraph.data.splits import draw_split
from fundusgraph.study.generation import GeneratorSet, GeneratorSpec
from fundusgraph.study.layout import Layout

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 16


@dataclass(frozen=True)
class Photograph:
    content: str
    path: Path
    view: int
    grade: int
    patient: str


@dataclass(frozen=True)
class Lessons:
    """DreamBooth's instance and class images, and the instance images that only measure it."""

    instances: Sequence[Photograph]
    classes: Sequence[Photograph]
    held_out: Sequence[Photograph]


@dataclass(frozen=True)
class Pool:
    """The photographs that may teach: none is of a patient who can be in a test set."""

    teacher: Sequence[Photograph]
    source: Sequence[Photograph]

    @classmethod
    def load(cls, layout: Layout, generators: GeneratorSet) -> "Pool":
        uses = (generators.teacher, generators.source)
        teacher, source = (load_checked(layout, it.dataset, it.protocol) for it in uses)
        copies = group_copies({**teacher.signatures, **source.signatures})
        # Nothing generated is tested on the teacher, so only its official test set is held back.
        examined = [source, teacher] if _has_test_set(teacher) else [source]
        tested = {copies.get(it, it) for own in examined for it in tested_contents(own)}
        barred = tested | {content for content, group in copies.items() if group in tested}
        return cls(_allowed(teacher, barred), _allowed(source, barred))

    def lessons(self, spec: GeneratorSpec) -> Lessons:
        """Without a grade of its own, a generator's lessons do not depend on any."""
        own, tuning = spec.set, spec.set.tuning
        shown = [
            it for it in self.teacher if it.view == spec.view and spec.grade in (None, it.grade)
        ]
        classes = [it for it in self.source if spec.grade in (None, it.grade)]
        what = "" if spec.grade is None else f" of grade {spec.grade}"
        if not shown:
            raise DataError(
                f"{own.teacher.dataset.title} has no training eye{what} with view {spec.view + 1}, "
                f"so the generator {spec.name} has nothing to learn from. Add some, or change "
                f"{own.key('teacher')}."
            )
        if tuning.prior_weight and not classes:
            raise DataError(
                f"{own.source.dataset.title} has no photograph{what} that stays out of every test "
                "set, as the class-preserving loss needs. Give the dataset a fixed test set, or "
                f"set {own.key('tuning.prior_weight')} to 0."
            )
        patients = sorted({it.patient for it in shown}, key=digest)
        held = set(patients[: min(round(_HELD_OUT_SHARE * len(patients)), _MOST_HELD_OUT)])
        return Lessons(
            [it for it in shown if it.patient not in held],
            classes if tuning.prior_weight else [],
            [it for it in shown if it.patient in held],
        )


def checksum(*groups: Sequence[Photograph]) -> str:
    return digest([[it.content for it in group] for group in groups])


def _has_test_set(dataset: Checked) -> bool:
    return bool(dataset.protocol.given({it.subset for it in dataset.manifest.samples}).test_on)


def _allowed(dataset: Checked, barred: set[str]) -> list[Photograph]:
    manifest = dataset.manifest
    undrawn = replace(
        dataset.protocol, validation_fraction=0, test_fraction=0, train_fraction=1, folds=None
    )
    eyes = draw_split(manifest, undrawn, 0).samples(manifest, "train")
    patients = {it.patient for it in manifest.samples if barred.intersection(manifest.contents(it))}
    photographs = (
        Photograph(manifest.checksums[image], manifest.root / image, view, eye.grade, eye.patient)
        for eye in eyes
        for view, image in enumerate(eye.images)
        if image and eye.patient not in patients
    )
    return sorted(photographs, key=lambda it: it.content)
