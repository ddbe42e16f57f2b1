"""DeepDRiD's regular fundus photographs: two views of each eye.

The publisher does not say which view is centred on the macula, so they are views 1 and 2.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.search import find_file
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.data.readers.base import DatasetFormat
from fundusgraph.data.readers.files import ImageIndex, require, require_grade, unexpected_cell
from fundusgraph.data.spreadsheet import read_sheet

# In the publisher's table these patients' file names contradict their grade columns. Some copies
# have renamed 164's files to look regular, which cannot tell us which eye each one shows.
MALFORMED_PATIENTS = {"training": ("56", "77", "164", "167")}

_IMAGE_ID = re.compile(r"(\d+)_([lr])(\d+)")


@dataclass(frozen=True)
class _GradedView:
    """One row of a label table. `grade` is None where the row grades the other eye, or neither."""

    patient: str
    side: str
    view: int
    grade: int | None


@dataclass(frozen=True)
class QualityRating:
    """A photograph's quality, as the challenge's ophthalmologists rated it. Scales run up to 10."""

    good: bool
    clarity: int
    artefacts: int

    @property
    def clearly_good(self) -> bool:
        """Whether the photograph is rated good, and is sharp."""
        return self.good and self.clarity >= 6

    @property
    def clearly_poor(self) -> bool:
        """Whether it is rated poor for blur or artefacts. Many poor ones are merely badly aimed."""
        return not self.good and (self.clarity <= 4 or self.artefacts == 10)


def read_quality(folder: Path) -> dict[str, QualityRating]:
    """Read the quality ratings, keyed by each photograph's name, as in 12_l1."""
    columns, judged = ("image_id", "overall_quality", "clarity", "artifact"), {}
    for subset in ("training", "validation"):
        table = require(folder, f"regular-fundus-{subset}.csv", "DeepDRiD")
        for line, (name, *cells) in read_sheet(table, columns).records(*columns):
            good, clarity, artefacts = (require_grade(table, line, cell, 11) for cell in cells)
            judged[name.lower().removesuffix(".jpg")] = QualityRating(
                bool(good), clarity, artefacts
            )
    return judged


def read_deepdrid(folder: Path) -> Manifest:
    """Read the subsets `training`, `validation` and, if its grades are there, `evaluation`."""
    samples: list[Sample] = []
    problems: list[Problem] = []
    for subset, table, rows in _tables(folder, problems):
        files = ImageIndex(folder, table.parent)
        patients: dict[str, list[_GradedView]] = defaultdict(list)
        for row in rows:
            patients[row.patient].append(row)
        for patient in sorted(patients, key=int):
            fault = _fault(patients[patient])
            if not fault and patient in MALFORMED_PATIENTS.get(subset, ()):
                fault = "the publisher's file names do not tell the eyes apart"
            if fault:
                message = f"{table.name}: patient {patient} is left out, as {fault}."
                names = (
                    f"Images/{patient}/{patient}_{r.side}{r.view}.jpg" for r in patients[patient]
                )
                problems.append(Problem("malformed_patient", message, (*map(files.find, names),)))
            else:
                samples += _eyes(patients[patient], subset, files, problems)
    return Manifest(folder, samples, problems)


def _tables(folder: Path, problems: list[Problem]) -> Iterator[tuple[str, Path, list[_GradedView]]]:
    """Yield each subset's name, label table and rows."""
    for subset in ("training", "validation"):
        table = require(folder, f"regular-fundus-{subset}.csv", "DeepDRiD")
        yield subset, table, _read_grades(table, "left_eye_dr_level", "right_eye_dr_level")

    grades = find_file(folder, "Challenge1_labels.xlsx")
    if grades is not None and ImageIndex(folder, grades.parent):
        yield "evaluation", grades, _read_grades(grades, "dr_levels", "dr_levels")
    elif grades is not None or find_file(folder, "Challenge1_upload.csv"):
        lacking = "photographs" if grades else "grades (Challenge1_labels.xlsx)"
        message = f"The online-evaluation set is left out, as its {lacking} are absent."
        problems.append(Problem("subset_left_out", message))


def _read_grades(table: Path, left: str, right: str) -> list[_GradedView]:
    """Read a table's rows, taking each grade from the column `left` or `right` by its eye."""
    # Not patient_DR_Level, which is the worse eye's; nor image_path, which lacks a folder.
    columns = ("image_id", left, right)
    photographs = []
    for line, (image_id, *cells) in read_sheet(table, columns).records(*columns):
        name = _IMAGE_ID.fullmatch(image_id.lower().removesuffix(".jpg"))
        if name is None:
            raise unexpected_cell(table, line, image_id, "an image id such as 12_l1")
        cell = cells["lr".index(name[2])]
        grade = require_grade(table, line, cell) if cell else None
        photographs.append(_GradedView(name[1], name[2], int(name[3]), grade))
    return photographs


def _fault(rows: list[_GradedView]) -> str | None:
    """Say why a patient's rows are inconsistent, or return None if they are sound."""
    if any(row.view not in (1, 2) for row in rows):
        return "its views are not numbered 1 and 2"
    if any(row.grade is None for row in rows):
        return "a photograph has no grade in its own eye's column"
    if len({(row.side, row.grade) for row in rows}) > len({row.side for row in rows}):
        return "the views of one eye have different grades"
    return None


def _eyes(
    rows: list[_GradedView], subset: str, files: ImageIndex, problems: list[Problem]
) -> Iterator[Sample]:
    """Yield one patient's eyes, and add a problem for each missing view."""
    patient = rows[0].patient
    grades = {row.side: row.grade for row in rows if row.grade is not None}
    listed = {(row.side, row.view) for row in rows}
    for side, grade in sorted(grades.items()):
        images: list[str | None] = []
        for view in (1, 2):
            stem = f"{patient}_{side}{view}"
            if (side, view) in listed:
                name = f"{patient}/{stem}.jpg"
                images.append(files.get(name) or files.find(f"Images/{name}"))
            else:
                images.append(None)
                problems.append(Problem("missing_view", f"Eye {patient}_{side} lacks view {view}."))
        yield Sample(f"{patient}_{side}", patient, subset, grade, tuple(images))


FORMAT = DatasetFormat(read_deepdrid, lambda names: "regular-fundus-training.csv" in names)
