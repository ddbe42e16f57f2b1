"""The split of annotated images into a segmenter's training, validation and excluded sets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.hashing import digest
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.overlap import CheckedDataset, tested_contents
from fundusgraph.data.manifest import Annotation
from fundusgraph.data.masks import LESIONS
from fundusgraph.study.specs import SegmenterSpec


@dataclass(frozen=True)
class AnnotatedImage:
    """A photograph's annotation, and the checked dataset that it belongs to."""

    annotation: Annotation
    source: CheckedDataset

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
        """Whether the photograph is annotated as showing no lesion."""
        return bool(self.annotation.masks) and not self.annotation.mask_files

    @property
    def content(self) -> str:
        """The checksum of the photograph's file."""
        return self.source.manifest.checksums[self.annotation.image]


@dataclass(frozen=True)
class SegmentationSplit:
    """Training and validation images of a segmenter.

    `excluded` holds those with a duplicate in a test set. `candidates_checksum` covers all three.
    """

    train: Sequence[AnnotatedImage]
    validation: Sequence[AnnotatedImage]
    excluded: Sequence[AnnotatedImage]
    candidates_checksum: str

    @property
    def checksum(self) -> str:
        return digest([annotations_checksum(self.train), annotations_checksum(self.validation)])

    @property
    def signatures(self) -> dict[str, bytes]:
        seen = [*self.train, *self.validation]
        return {image.content: image.source.signatures[image.content] for image in seen}


def draw_segmentation_split(
    spec: SegmenterSpec, sources: Sequence[CheckedDataset], graded: Sequence[CheckedDataset]
) -> SegmentationSplit:
    """Split the annotated images of `sources`, excluding any that could be in a test set.

    `graded` are the datasets that the segmenter will be used on.
    """
    everything = [*sources, *graded]
    copies = group_copies(
        {key: signature for dataset in everything for key, signature in dataset.signatures.items()}
    )
    # A source that is not graded draws no test set, but may have one from its publisher.
    examined = [*graded, *(source for source in sources if source.protocol.test_on)]
    barred = {content for dataset in examined for content in tested_contents(dataset)}
    barred |= {
        image.content for image in _all_annotated(sources) if not image.annotation.is_training
    }
    barred = {copies.get(content, content) for content in barred}

    def picture(image: AnnotatedImage) -> str:
        return copies.get(image.content, image.content)

    candidates = annotated_images(spec.task, sources, spec.method.centres)
    candidates = [image for image in candidates if image.annotation.is_training]
    candidates += [
        image for source in sources for image in healthy_images(source)[: spec.method.healthy]
    ]
    allowed = [image for image in candidates if picture(image) not in barred]
    # Masks are few, and centres and healthy eyes many, so each kind is split separately.
    fraction, held = spec.method.validation_fraction, set()
    for has_mask in (True, False):
        of_kind = {
            picture(image) for image in allowed if bool(image.annotation.mask_files) == has_mask
        }
        held |= set(sorted(of_kind, key=digest)[: round(fraction * len(of_kind))])
    train = [image for image in allowed if picture(image) not in held]
    if not any(image.annotation.mask_files or spec.task == "fovea" for image in train):
        raise _no_training_images(spec.task, sources, len(candidates) - len(allowed))
    return SegmentationSplit(
        train,
        [image for image in allowed if picture(image) in held],
        [image for image in candidates if picture(image) in barred],
        annotations_checksum(candidates),
    )


def annotated_images(
    task: str, datasets: Iterable[CheckedDataset], centres: bool = False
) -> list[AnnotatedImage]:
    """The images annotated for `task`. With `centres`, a disc's centre does in place of a mask."""

    def suits(annotation: Annotation) -> bool:
        if task == "lesions":
            return annotation.masks.keys() >= set(LESIONS)
        marked = task in annotation.points and (centres or task == "fovea")
        return marked or task in annotation.masks

    return [image for image in _all_annotated(datasets) if suits(image.annotation)]


def healthy_images(dataset: CheckedDataset) -> list[AnnotatedImage]:
    """The photographs of grade 0 that no split can test on, in order of checksum."""
    manifest, tested = dataset.manifest, tested_contents(dataset)
    protocol = dataset.protocol.given({sample.subset for sample in manifest.samples})
    eyes = (eye for eye in manifest.samples if eye.grade == 0 and eye.subset in protocol.train_on)
    by_content = {manifest.checksums[image]: image for eye in eyes for image in eye.images if image}
    return [
        AnnotatedImage(
            Annotation(by_content[content], "train", by_content[content], dict.fromkeys(LESIONS)),
            dataset,
        )
        for content in sorted(by_content.keys() - tested.keys())
    ]


def annotations_checksum(images: Iterable[AnnotatedImage]) -> str:
    """A checksum of the photographs, their masks and their marked points."""

    def contents(image: AnnotatedImage) -> list[object]:
        checksums, annotation = image.source.manifest.checksums, image.annotation
        masks = {name: file and checksums[file] for name, file in annotation.masks.items()}
        return [image.content, masks, annotation.points]

    return digest(list(map(contents, images)))


def _all_annotated(datasets: Iterable[CheckedDataset]) -> list[AnnotatedImage]:
    return [
        AnnotatedImage(annotation, dataset)
        for dataset in datasets
        for annotation in dataset.manifest.annotations
    ]


def _no_training_images(task: str, sources: Sequence[CheckedDataset], excluded: int) -> DataError:
    names = " and ".join(source.title for source in sources)
    causes = [
        problem.message
        for source in sources
        for problem in source.manifest.problems
        if problem.kind == ("subset_left_out" if task == "fovea" else "no_masks")
    ]
    if excluded:
        causes.append(f"{excluded:,} annotated photographs can be in a test set, and are withheld.")
    return DataError(
        f"The {task} segmenter has no training images in {names}. "
        + "".join(f"{cause} " for cause in causes)
        + "Name other 'datasets' for the segmenters, or ready 'weights'."
    )
