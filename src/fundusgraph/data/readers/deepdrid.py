"""DeepDRiD's regular fundus photographs: two views of each eye.

The publisher does not say which view is centred on the macula, so they are views 1 and 2.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.data.readers.folders import find_file, photographs_by_stem
from fundusgraph.data.spreadsheet import parse_grade, read_sheet

GRADES = 5
# In the publisher's table these patients' file names contradict their grade columns. Some copies
# have renamed 164's files to look regular, which cannot tell us which eye each one shows.
MALFORMED_PATIENTS = {"training": ("56", "77", "164", "167")}

_IMAGE_ID = re.compile(r"(\d+)_([lr])(\d+)")


@dataclass(frozen=True)
class _Photograph:
    """`grade` is None where the table grades the other eye, or neither."""

    patient: str
    side: str
    view: int
    grade: int | None


def read_deepdrid(folder: Path) -> Manifest:
    """Read the subsets `training`, `validation` and, if its grades are there, `evaluation`."""
    samples: list[Sample] = []
    problems: list[Problem] = []
    for subset, table, rows in _tables(folder, problems):
        files = photographs_by_stem(table.parent)
        patients: dict[str, list[_Photograph]] = defaultdict(list)
        for row in rows:
            patients[row.patient].append(row)
        for patient in sorted(patients, key=int):
            fault = _fault(patients[patient])
            if not fault and patient in MALFORMED_PATIENTS.get(subset, ()):
                fault = "the publisher's file names do not tell the eyes apart"
            if fault:
                message = f"{table.name}: patient {patient} is left out, as {fault}."
                problems.append(Problem("malformed_patient", message))
            else:
                samples += _eyes(patients[patient], subset, table.parent, files, folder, problems)
    return Manifest(folder, samples, problems)


def _tables(folder: Path, problems: list[Problem]) -> Iterator[tuple[str, Path, list[_Photograph]]]:
    for subset in ("training", "validation"):
        name = f"regular-fundus-{subset}.csv"
        table = find_file(folder, name)
        if table is None:
            raise DataError(f"{folder} does not hold {name}. Unpack the whole of DeepDRiD there.")
        yield subset, table, _read_grades(table, "left_eye_dr_level", "right_eye_dr_level")

    table = find_file(folder, "Challenge1_labels.xlsx")
    if table is not None and photographs_by_stem(table.parent):
        yield "evaluation", table, _read_grades(table, "dr_levels", "dr_levels")
    elif table is not None or find_file(folder, "Challenge1_upload.csv"):
        lacking = "photographs" if table else "grades (Challenge1_labels.xlsx)"
        message = f"The online-evaluation set is left out, as its {lacking} are absent."
        problems.append(Problem("subset_left_out", message))


def _read_grades(table: Path, left: str, right: str) -> list[_Photograph]:
    # Not patient_DR_Level, which is the worse eye's; nor image_path, which lacks a folder.
    columns = ("image_id", left, right)
    photographs = []
    for line, (image_id, *cells) in read_sheet(table, columns).records(*columns):
        name = _IMAGE_ID.fullmatch(image_id.lower().removesuffix(".jpg"))
        if name is None:
            raise DataError(
                f"{table}, line {line}: {image_id!r} is not an image id such as 12_l1. "
                "Correct it, or restore the publisher's file."
            )
        cell = cells["lr".index(name[2])]
        grade = parse_grade(cell, GRADES)
        if cell and grade is None:
            raise DataError(
                f"{table}, line {line}: {cell!r} is not a grade from 0 to {GRADES - 1}. "
                "Correct it, or restore the publisher's file."
            )
        photographs.append(_Photograph(name[1], name[2], int(name[3]), grade))
    return photographs


def _fault(rows: list[_Photograph]) -> str | None:
    if any(row.view not in (1, 2) for row in rows):
        return "its views are not numbered 1 and 2"
    if any(row.grade is None for row in rows):
        return "a photograph has no grade in its own eye's column"
    if len({(row.side, row.grade) for row in rows}) > len({row.side for row in rows}):
        return "the views of one eye have different grades"
    return None


def _eyes(
    rows: list[_Photograph],
    subset: str,
    subset_folder: Path,
    files: dict[str, Path],
    root: Path,
    problems: list[Problem],
) -> Iterator[Sample]:
    patient = rows[0].patient
    grades = {row.side: row.grade for row in rows if row.grade is not None}
    listed = {(row.side, row.view) for row in rows}
    for side, grade in sorted(grades.items()):
        images: list[str | None] = []
        for view in (1, 2):
            stem = f"{patient}_{side}{view}"
            if (side, view) in listed:
                path = files.get(stem, subset_folder / "Images" / patient / f"{stem}.jpg")
                images.append(Path(os.path.relpath(path, root)).as_posix())
            else:
                images.append(None)
                problems.append(Problem("missing_view", f"Eye {patient}_{side} lacks view {view}."))
        yield Sample(f"{patient}_{side}", patient, subset, grade, tuple(images))
