"""Finding where DICOM tags contradict the way in which photographs were grouped."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from fundusgraph.data.dicom import BOTH_EYES, Tags
from fundusgraph.data.labels.rows import SIDES, LabelRow
from fundusgraph.data.manifest import Problem


def contradictions(eye: str, tags: Mapping[str, Tags]) -> Iterator[str]:
    """Yield each reason why the tagged photographs may not all show this eye. No id is quoted."""
    for image, tag in tags.items():
        if tag.eye == BOTH_EYES:
            yield f"{image} is tagged as showing both eyes."
        elif tag.eye and eye in SIDES and tag.eye != eye:
            yield f"{image} is listed as a {eye} eye, and tagged as a {tag.eye} one."
    people = {(t.patient.casefold(), t.person): image for image, t in tags.items() if t.patient}
    if len(people) > 1:
        first, second, *_ = people.values()
        yield f"{first} and {second} count as one eye, and their DICOM tags name different people."


def tag_problems(file: str, eyes: Collection[Sequence[LabelRow]]) -> Iterator[Problem]:
    """Report tags that contradict a table's eyes, and patients who share a DICOM PatientID."""
    patients: dict[str, dict[str, str]] = defaultdict(dict)
    for rows in eyes:
        tags = {row.image: row.tags for row in rows}
        for said in contradictions(rows[0].eye, tags):
            yield Problem("conflicting_tags", f"{file}: {said}", tuple(tags))
        for row in rows:
            if row.patient and row.tags.patient:
                patients[row.tags.patient].setdefault(row.patient, row.image)
    for images in patients.values():
        if len(images) > 1:
            first, second, *_ = images.values()
            message = (
                f"{file}: {first} and {second} have one PatientID, and count as two patients. If "
                "they are one person, give them one id."
            )
            yield Problem("similar_patients", message, (first, second))
