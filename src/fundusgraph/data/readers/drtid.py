"""DRTiD: two views of each eye, centred on the macula and on the disc. Patients are unknown."""

from pathlib import Path

from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.readers.cells import grade_in
from fundusgraph.data.readers.folders import Photographs, require
from fundusgraph.data.spreadsheet import read_sheet

_TABLES = {"train": "a. DR_grade_Training.csv", "test": "b. DR_grade_Testing.csv"}
# Only these columns are certain to be in every release.
_COLUMNS = ("grade", "macula", "optic_disc")


def read_drtid(folder: Path) -> Manifest:
    tables = {subset: require(folder, name, "DRTiD") for subset, name in _TABLES.items()}
    files = Photographs(folder, require(folder, "Original Images", "DRTiD"))
    samples = []
    for subset, table in tables.items():
        for line, (grade, *views) in read_sheet(table, _COLUMNS).records(*_COLUMNS):
            eye = stem(views[0] or views[1]).removesuffix("_1")
            images = tuple(files.get(v) or files.find(f"{v}.jpg") if v else None for v in views)
            samples.append(Sample(eye, eye, subset, grade_in(table, line, grade), images))
    return Manifest(folder, samples)
