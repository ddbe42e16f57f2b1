"""Which annotated photographs teach a segmenter, which check it, and which are kept from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.hashing import digest
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.overlap import Checked, tested_contents
from fundusgraph.data.manifest import Annotation
from fundusgraph.data.masks import LESIONS
from fundusgraph.study.specs import SegmenterSpec


@dataclass(frozen=True)
class Lesson:
    """An annotation, and the checked dataset that it belongs to."""

    annotation: Annotation
    source: Checked

    @property
    def root(self) -> Path:
        return self.source.manifest.root

    @property
    def path(self) -> Path:
        return self.root / self.annotation.image

    @property
    def mask_paths(self) -> dict[str, Path]:
        return {name: self.root / file for name, file in self.annotation.masks.items() if file}

    @property
    def healthy(self) -> bool:
        """Whether it is known to show no lesion."""
        return bool(self.annotation.masks) and not self.annotation.mask_files

    @property
    def content(self) -> str:
        return self.source.manifest.checksums[self.annotation.image]


@dataclass(frozen=True)
class Syllabus:
    """`withheld` would teach, but for a copy in a test set. `offered` is a checksum of all."""

    train: Sequence[Lesson]
    validation: Sequence[Lesson]
    withheld: Sequence[Lesson]
    offered: str

    @property
    def checksum(self) -> str:
        return digest([lessons_checksum(self.train), lessons_checksum(self.validation)])

    @property
    def signatures(self) -> dict[str, bytes]:
        seen = [*self.train, *self.validation]
        return {it.content: it.source.signatures[it.content] for it in seen}


def draw_syllabus(
    spec: SegmenterSpec, teachers: Sequence[Checked], graded: Sequence[Checked]
) -> Syllabus:
    """`graded` are the datasets that the segmenter will be used on."""
    everything = [*teachers, *graded]
    copies = group_copies({key: it for own in everything for key, it in own.signatures.items()})
    # A teacher that is not graded draws no test set, but may have one from its publisher.
    examined = [*graded, *(teacher for teacher in teachers if teacher.protocol.test_on)]
    barred = {content for dataset in examined for content in tested_contents(dataset)}
    barred |= {it.content for it in _lessons(teachers) if not it.annotation.teaches}
    barred = {copies.get(content, content) for content in barred}

    def picture(lesson: Lesson) -> str:
        return copies.get(lesson.content, lesson.content)

    offered = lessons_for(spec.task, teachers, spec.method.centres)
    offered = [it for it in offered if it.annotation.teaches]
    offered += [it for own in teachers for it in healthy_lessons(own)[: spec.method.healthy]]
    allowed = [it for it in offered if picture(it) not in barred]
    # Masks are few, and centres and healthy eyes many, so each kind gives its own share.
    fraction, held = spec.method.validation_fraction, set()
    for kind in (True, False):
        own = {picture(it) for it in allowed if bool(it.annotation.mask_files) == kind}
        held |= set(sorted(own, key=digest)[: round(fraction * len(own))])
    train = [it for it in allowed if picture(it) not in held]
    if not any(it.annotation.mask_files or spec.task == "fovea" for it in train):
        raise _nothing_to_learn(spec.task, teachers, len(offered) - len(allowed))
    return Syllabus(
        train,
        [it for it in allowed if picture(it) in held],
        [it for it in offered if picture(it) in barred],
        lessons_checksum(offered),
    )


def lessons_for(task: str, datasets: Iterable[Checked], centres: bool = False) -> list[Lesson]:
    """With `centres`, a disc's marked centre will do in place of its mask."""

    def suits(annotation: Annotation) -> bool:
        if task == "lesions":
            return annotation.masks.keys() >= set(LESIONS)
        marked = task in annotation.points and (centres or task == "fovea")
        return marked or task in annotation.masks

    return [lesson for lesson in _lessons(datasets) if suits(lesson.annotation)]


def healthy_lessons(dataset: Checked) -> list[Lesson]:
    """The photographs of grade 0 that no split can test on, in a fixed shuffle."""
    manifest, tested = dataset.manifest, tested_contents(dataset)
    protocol = dataset.protocol.given({sample.subset for sample in manifest.samples})
    eyes = (it for it in manifest.samples if it.grade == 0 and it.subset in protocol.train_on)
    images = {manifest.checksums[it]: it for eye in eyes for it in eye.images if it}
    return [
        Lesson(
            Annotation(images[content], "train", images[content], dict.fromkeys(LESIONS)), dataset
        )
        for content in sorted(images.keys() - tested.keys())
    ]


def lessons_checksum(lessons: Iterable[Lesson]) -> str:
    def contents(lesson: Lesson) -> list[object]:
        checksums, annotation = lesson.source.manifest.checksums, lesson.annotation
        masks = {name: file and checksums[file] for name, file in annotation.masks.items()}
        return [lesson.content, masks, annotation.points]

    return digest(list(map(contents, lessons)))


def _lessons(datasets: Iterable[Checked]) -> list[Lesson]:
    return [Lesson(it, dataset) for dataset in datasets for it in dataset.manifest.annotations]


def _nothing_to_learn(task: str, teachers: Sequence[Checked], withheld: int) -> DataError:
    names = " and ".join(teacher.title for teacher in teachers)
    causes = [
        problem.message
        for teacher in teachers
        for problem in teacher.manifest.problems
        if problem.kind == ("subset_left_out" if task == "fovea" else "no_masks")
    ]
    if withheld:
        causes.append(f"{withheld:,} annotated photographs can be in a test set, and are withheld.")
    return DataError(
        f"The {task} segmenter has nothing to learn from in {names}. "
        + "".join(f"{cause} " for cause in causes)
        + "Name other 'datasets' for the segmenters, or ready 'weights'."
    )
