"""What a dataset's photographs and patients have in common across its parts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.study.specs import SplitProtocol

_MOST_NAMED = 6


@dataclass(frozen=True, slots=True)
class Use:
    """A graded photograph. `tested` if its subset is the test set, or one is drawn from it."""

    image: str
    sample: Sample
    part: str | None
    tested: bool


def uses_by_picture(manifest: Manifest, protocol: SplitProtocol) -> dict[str, list[Use]]:
    parts, tested = protocol.parts, protocol.test_on or protocol.train_on
    uses = defaultdict(list)
    for sample in manifest.samples:
        for image in filter(None, sample.images):
            use = Use(image, sample, parts.get(sample.subset), sample.subset in tested)
            uses[manifest.picture(image)].append(use)
    return uses


def testable(uses: Mapping[str, Sequence[Use]]) -> set[str]:
    """The photographs that can be in a grading test set."""
    return {use.image for own in uses.values() for use in own if use.tested}


def teaching(manifest: Manifest) -> set[str]:
    """The photographs that would teach a segmenter."""
    return {annotation.image for annotation in manifest.annotations if annotation.teaches}


def patient_leaks(manifest: Manifest, protocol: SplitProtocol) -> Iterator[Problem]:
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


def duplicates(manifest: Manifest, uses: Mapping[str, Sequence[Use]]) -> Iterator[Problem]:
    """One problem for each photograph that is graded more than once."""
    for own in uses.values():
        if len(own) < 2:
            continue
        images = tuple(use.image for use in own)
        exact = len({manifest.checksums[image] for image in images}) == 1
        grades = {use.sample.grade for use in own}
        said = _named([f"{u.image} ({u.sample.subset}, grade {u.sample.grade})" for u in own])
        said += " are exact copies" if exact else " are near copies"
        if len({use.part for use in own} - {None}) > 1:
            yield Problem("duplicate_leak", f"{said}, on both sides of the split.", images)
        elif len({use.sample.id for use in own}) == 1:
            yield Problem("duplicate_view", f"{said}.", images)
        else:
            yield Problem("duplicate" if exact else "near_duplicate", f"{said}.", images)
        if len(grades) > 1:
            yield Problem("conflicting_grades", f"{said}, with conflicting grades.", images)


def annotated_copies(manifest: Manifest, uses: Mapping[str, Sequence[Use]]) -> Iterator[Problem]:
    """Where the photographs that teach a segmenter turn up among the graded ones."""
    if both := testable(uses) & teaching(manifest):
        message = (
            f"{len(both):,} photographs would teach a segmenter, and can themselves be in this "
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
        if annotation.teaches and (tested := [u.image for u in others if u.tested]):
            taught = "masks" if annotation.masks else "landmarks"
            message = (
                f"{annotation.image} would teach a segmenter {taught}, and its copy "
                f"{_named(tested)} can be in a grading test set."
            )
            yield Problem("segmenter_leak", message, (annotation.image, *tested))


def _named(names: Sequence[str]) -> str:
    more = [f"{len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
    return " and ".join([*names[:_MOST_NAMED], *more])
