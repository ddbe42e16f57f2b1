"""Choosing the photographs that a generator is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.hashing import digest
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.overlap import CheckedDataset, load_checked, tested_contents
from fundusgraph.data.splits import draw_split
from fundusgraph.study.dataset_specs import GeneratorSet, GeneratorSpec
from fundusgraph.study.layout import Layout

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 16


@dataclass(frozen=True)
class GeneratorImage:
    """A candidate training photograph. `content` is its checksum, and `view` counts from 0."""

    content: str
    path: Path
    view: int
    grade: int
    patient: str


@dataclass(frozen=True)
class TrainingImages:
    """DreamBooth's instance and class images, and the instance images held out for validation."""

    instances: Sequence[GeneratorImage]
    classes: Sequence[GeneratorImage]
    held_out: Sequence[GeneratorImage]


@dataclass(frozen=True)
class ImagePool:
    """The photographs that generators may train on: none of a patient who can be in a test set.

    `multi_view` are those of the config's `teacher` dataset, and give the instance images. `source`
    are those of the dataset that gets new views, and give the class images.
    """

    multi_view: Sequence[GeneratorImage]
    source: Sequence[GeneratorImage]

    @classmethod
    def load(cls, layout: Layout, generators: GeneratorSet) -> "ImagePool":
        """Read both datasets, leaving out every patient with a test image or a copy of one."""
        uses = (generators.teacher, generators.source)
        multi_view, source = (load_checked(layout, use.dataset, use.protocol) for use in uses)
        copies = group_copies({**multi_view.signatures, **source.signatures})
        # Nothing generated is tested on the multi-view data, so only its official test set counts.
        examined = [source, multi_view] if _has_test_set(multi_view) else [source]
        tested = {
            copies.get(content, content)
            for dataset in examined
            for content in tested_contents(dataset)
        }
        barred = tested | {content for content, group in copies.items() if group in tested}
        return cls(_allowed(multi_view, barred), _allowed(source, barred))

    def training_images(self, spec: GeneratorSpec) -> TrainingImages:
        """Choose one generator's images. For a label-free generator, no grade plays a part."""
        generators, tuning = spec.set, spec.set.tuning
        shown = [
            image
            for image in self.multi_view
            if image.view == spec.view and spec.grade in (None, image.grade)
        ]
        classes = [image for image in self.source if spec.grade in (None, image.grade)]
        what = "" if spec.grade is None else f" of grade {spec.grade}"
        if not shown:
            raise DataError(
                f"{generators.teacher.dataset.title} has no training eye{what} with view "
                f"{spec.view + 1}, so the generator {spec.name} has no training images. Add some, "
                f"or change {generators.key('teacher')}."
            )
        if tuning.prior_weight and not classes:
            raise DataError(
                f"{generators.source.dataset.title} has no photograph{what} that stays out of "
                "every test set, as the class-preserving loss needs. Give the dataset a fixed test "
                f"set, or set {generators.key('tuning.prior_weight')} to 0."
            )
        patients = sorted({image.patient for image in shown}, key=digest)
        held = set(patients[: min(round(_HELD_OUT_SHARE * len(patients)), _MOST_HELD_OUT)])
        return TrainingImages(
            [image for image in shown if image.patient not in held],
            classes if tuning.prior_weight else [],
            [image for image in shown if image.patient in held],
        )


def checksum(*groups: Sequence[GeneratorImage]) -> str:
    """A checksum of the photographs in each group."""
    return digest([[image.content for image in group] for group in groups])


def _has_test_set(dataset: CheckedDataset) -> bool:
    return bool(
        dataset.protocol.given({sample.subset for sample in dataset.manifest.samples}).test_on
    )


def _allowed(dataset: CheckedDataset, barred: set[str]) -> list[GeneratorImage]:
    """The dataset's training photographs, without the patients who have a `barred` one."""
    manifest = dataset.manifest
    undrawn = replace(
        dataset.protocol, validation_fraction=0, test_fraction=0, train_fraction=1, folds=None
    )
    eyes = draw_split(manifest, undrawn, 0).samples(manifest, "train")
    patients = {
        sample.patient
        for sample in manifest.samples
        if barred.intersection(manifest.contents(sample))
    }
    photographs = (
        GeneratorImage(
            manifest.checksums[image], manifest.root / image, view, eye.grade, eye.patient
        )
        for eye in eyes
        for view, image in enumerate(eye.images)
        if image and eye.patient not in patients
    )
    return sorted(photographs, key=lambda image: image.content)
