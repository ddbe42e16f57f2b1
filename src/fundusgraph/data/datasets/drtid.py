"""DRTiD: two views of each eye, centred on the macula and on the disc. Patients are unknown."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.phantom.mock import Cohort, MockEye, Tables, save_picture, save_table
from fundusgraph.data.readers.base import DatasetFormat, MockLayout
from fundusgraph.data.readers.files import ImageIndex, require, require_grade
from fundusgraph.data.spreadsheet import read_sheet

_TABLES = {"train": "a. DR_grade_Training.csv", "test": "b. DR_grade_Testing.csv"}
# Only these columns are certain to be in every release.
_COLUMNS = ("grade", "macula", "optic_disc")


def read_drtid(folder: Path) -> Manifest:
    """Read DRTiD's training and test sets, with the macula as the first view."""
    tables = {subset: require(folder, name, "DRTiD") for subset, name in _TABLES.items()}
    files = ImageIndex(folder, require(folder, "Original Images", "DRTiD"))
    samples = []
    for subset, table in tables.items():
        for line, (grade, *views) in read_sheet(table, _COLUMNS).records(*_COLUMNS):
            eye = stem(views[0] or views[1]).removesuffix("_1")
            images = tuple(files.get(v) or files.find(f"{v}.jpg") if v else None for v in views)
            samples.append(Sample(eye, eye, subset, require_grade(table, line, grade), images))
    return Manifest(folder, samples)


def write_mock(folder: Path, eyes: Sequence[MockEye]) -> None:
    """Save drawn eyes in DRTiD's layout."""
    tables: Tables = defaultdict(lambda: [("ID", "Grade", "Macula", "Optic disc", "LR")])
    for eye in eyes:
        names = [f"{eye.number:04}_{view}" for view in (1, 2)]
        for name, drawn in zip(names, eye.views, strict=True):
            save_picture(folder / "Original Images" / f"{name}.jpg", drawn.pixels)
        tables[eye.subset].append((eye.number, eye.grade, *names, "RL"[eye.left]))
    for subset, name in _TABLES.items():
        save_table(folder / "Ground Truths/DR_grade" / name, tables[subset])


FORMAT = DatasetFormat(
    read_drtid,
    recognise=lambda names: _TABLES["train"].lower() in names,
    mock=MockLayout(Cohort({"train": 10, "test": 4}, views=2), write_mock),
)
