"""Messidor-2: photographs and the pairing of eyes from ADCIS, and grades from Google."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import find_file
from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.data.phantom.mock import Cohort, MockEye, save_picture, save_table
from fundusgraph.data.readers.base import DatasetFormat, MockLayout
from fundusgraph.data.readers.files import ImageIndex, require, require_grade, ungradable
from fundusgraph.data.spreadsheet import parse_number, read_sheets

# A re-upload that is widely used has renamed the two columns.
_HEADERS = (("image_id", "adjudicated_dr_grade"), ("id_code", "diagnosis"))


def read_messidor2(folder: Path) -> Manifest:
    """Read Messidor-2 as the one subset `all`, leaving out the ungradable photographs."""
    table = find_file(folder, "messidor_data.csv")
    if table is None:
        raise DataError(
            f"{folder} has no grades, as Messidor-2's photographs come without them. Put "
            "messidor_data.csv there, from "
            "https://www.kaggle.com/datasets/google-brain/messidor2-dr-grades."
        )
    files = ImageIndex(folder, require(folder, "IMAGES", "Messidor-2"))
    patients = _patients(folder)
    wanted = ", ".join(_HEADERS[0])
    sheet = next(read_sheets(table, lambda keys: bool(_header(keys)), wanted))
    gradable = ["adjudicated_gradable"] * ("adjudicated_gradable" in sheet.columns)
    samples, problems = [], []
    for line, (name, cell, *flag) in sheet.records(*_header(sheet.columns), *gradable):
        image = files.find(name)
        if not cell or (flag and parse_number(flag[0]) == 0):
            problems.append(ungradable(table, line, image))
            continue
        if stem(name) not in patients:
            message = f"{name} is not in messidor-2.csv, and counts as a patient of its own."
            problems.append(Problem("unknown_patient", message, (image,)))
        patient = patients.get(stem(name), stem(name))
        grade = require_grade(table, line, cell)
        samples.append(Sample(stem(name), patient, "all", grade, (image,)))
    return Manifest(folder, samples, problems)


def _header(keys: list[str]) -> tuple[str, ...]:
    """Return the names of the image and grade columns that a row has, or nothing."""
    return next((header for header in _HEADERS if set(header) <= set(keys)), ())


def _patients(folder: Path) -> dict[str, str]:
    """Map each photograph to its patient. Only messidor-2.csv pairs the eyes; the names do not."""
    table = find_file(folder, "messidor-2.csv")
    if table is None:
        raise DataError(
            f"{folder} does not hold messidor-2.csv, which alone says which eyes are one patient's."
            " Put it there, from https://www.adcis.net/en/third-party/messidor2/."
        )
    sheet = next(read_sheets(table, lambda keys: {"left", "right"} <= set(keys), "left, right"))
    pairs = ([stem(name) for name in names if name] for _, names in sheet.records("left", "right"))
    return {name: pair[0] for pair in pairs for name in pair}


def write_mock(folder: Path, eyes: Sequence[MockEye]) -> None:
    """Save drawn eyes in Messidor-2's layout, with both of its tables."""
    grades: list[Sequence[object]] = [
        ("image_id", "adjudicated_dr_grade", "adjudicated_dme", "adjudicated_gradable")
    ]
    pairs: dict[int, list[str]] = defaultdict(lambda: ["", ""])
    for eye in eyes:
        name = f"IM{eye.number:06}"
        save_picture(folder / "IMAGES" / f"{name}.JPG", eye.views[0].pixels)
        grades.append((f"{name}.jpg", eye.grade, 0, 1))
        pairs[eye.patient][not eye.left] = f"{name}.JPG"
    save_table(folder / "messidor_data.csv", grades)
    save_table(folder / "messidor-2.csv", [("left", "right "), *pairs.values()], ";")


FORMAT = DatasetFormat(
    read_messidor2,
    recognise=lambda names: "messidor_data.csv" in names or "messidor-2.csv" in names,
    mock=MockLayout(Cohort({"all": 9}, eyes=2), write_mock),
)
