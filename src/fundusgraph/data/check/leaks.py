"""Finding the patients and photographs that several parts of one dataset share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.study.split_protocol import SplitProtocol

_MAX_NAMED = 6


@dataclass(frozen=True, slots=True)
class ImageUse:
    """One use of a photograph as a view of a graded eye.

    `part` is train, validation or test, or None for an unused subset. `tested` is true if the eye's
    subset is the test set, or if a test set is drawn from that subset.
    """

    image: str
    sample: Sample
    part: str | None
    tested: bool


def uses_by_photograph(manifest: Manifest, protocol: SplitProtocol) -> dict[str, list[ImageUse]]:
    """Group the graded views by photograph, counting duplicates as one photograph."""
    parts, tested = protocol.parts, protocol.test_on or protocol.train_on
    uses = defaultdict(list)
    for sample in manifest.samples:
        for image in filter(None, sample.images):
            use = ImageUse(image, sample, parts.get(sample.subset), sample.subset in tested)
            uses[manifest.picture(image)].append(use)
    return uses


def testable_images(uses: Mapping[str, Sequence[ImageUse]]) -> set[str]:
    """Return the paths of the photographs that can be in a grading test set."""
    return {use.image for copies in uses.values() for use in copies if use.tested}


def segmenter_training_images(manifest: Manifest) -> set[str]:
    """Return the paths of the annotated photographs that a segmenter would be trained on."""
    return {annotation.image for annotation in manifest.annotations if annotation.is_training}


def patient_leaks(manifest: Manifest, protocol: SplitProtocol) -> Iterator[Problem]:
    """Report each patient who has eyes in more than one of the given parts."""
    if protocol.by != "patient":
        return
    parts = protocol.parts
    patients = defaultdict(list)
    for sample in manifest.samples:
        if sample.subset in parts:
            patients[sample.patient].append(sample)
    for patient, eyes in patients.items():
        # One photograph that is listed on both sides is reported as a duplicate.
        if len({parts[eye.subset] for eye in eyes}) > 1 and len({e.images for e in eyes}) > 1:
            subsets = " and ".join(sorted({eye.subset for eye in eyes}))
            images = tuple(image for eye in eyes for image in eye.images if image)
            yield Problem("patient_leak", f"Patient {patient} is in both {subsets}.", images)


def duplicates(manifest: Manifest, uses: Mapping[str, Sequence[ImageUse]]) -> Iterator[Problem]:
    """Report each photograph that is graded more than once, and any conflict among its grades."""
    for copies in uses.values():
        if len(copies) < 2:
            continue
        images = tuple(use.image for use in copies)
        exact = len({manifest.checksums[image] for image in images}) == 1
        grades = {use.sample.grade for use in copies}
        said = _named([f"{u.image} ({u.sample.subset}, grade {u.sample.grade})" for u in copies])
        said += " are exact copies" if exact else " are near copies"
        if len({use.part for use in copies} - {None}) > 1:
            yield Problem("duplicate_leak", f"{said}, on both sides of the split.", images)
        elif len({use.sample.id for use in copies}) == 1:
            yield Problem("duplicate_view", f"{said}.", images)
        else:
            yield Problem("duplicate" if exact else "near_duplicate", f"{said}.", images)
        if len(grades) > 1:
            yield Problem("conflicting_grades", f"{said}, with conflicting grades.", images)


def annotated_copies(
    manifest: Manifest, uses: Mapping[str, Sequence[ImageUse]]
) -> Iterator[Problem]:
    """Report the annotated photographs that also appear among the graded ones."""
    if both := testable_images(uses) & segmenter_training_images(manifest):
        message = (
            f"{len(both):,} photographs would train a segmenter, and can themselves be in this "
            "dataset's grading test set."
        )
        yield Problem("segmenter_leak", message)
    for annotation in manifest.annotations:
        others = uses.get(manifest.picture(annotation.image), [])
        others = [use for use in others if use.image != annotation.image]
        images = (annotation.image, *(use.image for use in others))
        if annotation.masks and others:
            said = _named([use.image for use in others])
            message = f"{annotation.image} has masks, and is graded as its copy {said}."
            yield Problem("segmentation_duplicate", message, images)
        if annotation.is_training and (tested := [u.image for u in others if u.tested]):
            target = "masks" if annotation.masks else "landmarks"
            message = (
                f"{annotation.image} would train a segmenter on {target}, and its copy "
                f"{_named(tested)} can be in a grading test set."
            )
            yield Problem("segmenter_leak", message, (annotation.image, *tested))


def _named(names: Sequence[str]) -> str:
    """Join the first few names with "and", and count the rest."""
    more = [f"{len(names) - _MAX_NAMED:,} more"] * (len(names) > _MAX_NAMED)
    return " and ".join([*names[:_MAX_NAMED], *more])
