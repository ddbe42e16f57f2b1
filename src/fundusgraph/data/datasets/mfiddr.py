"""MFIDDR: four views of each eye, centred on the macula, on the disc, above it and below it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fundusgraph.core.search import find_file
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.phantom.mock import Cohort, MockEye, Tables, save_picture, save_table
from fundusgraph.data.readers.base import DatasetFormat, MockLayout
from fundusgraph.data.readers.files import ImageIndex, require, require_grade, unexpected_cell
from fundusgraph.data.spreadsheet import read_sheet

# The views come from these columns: a name's suffix is 01 to 04 for some left eyes as well.
_COLUMNS = ("id", "level", "id1", "id2", "id3", "id4")
_EYE = re.compile(r"(\d+_\d+)_(?:left|right)", re.IGNORECASE)


def read_mfiddr(folder: Path) -> Manifest:
    """Read MFIDDR's training and test sets, or the public sample of them."""
    samples = []
    for subset in ("train", "test"):
        table = require(folder, f"{subset}_fourpic_label.csv", "MFIDDR")
        # The public sample keeps its photographs in train-examples and test-examples.
        image_folder = find_file(folder, subset) or find_file(folder, f"{subset}-examples")
        files = ImageIndex(folder, image_folder or table.parent / subset)
        for line, (eye, level, *views) in read_sheet(table, _COLUMNS).records(*_COLUMNS):
            if not (name := _EYE.fullmatch(eye)):
                raise unexpected_cell(table, line, eye, "an eye's id such as 7_00112233_left")
            images = tuple(files.find(f"{view}.jpg") if view else None for view in views)
            samples.append(Sample(eye, name[1], subset, require_grade(table, line, level), images))
    return Manifest(folder, samples)


def write_mock(folder: Path, eyes: Sequence[MockEye]) -> None:
    """Save drawn eyes in MFIDDR's layout."""
    tables: Tables = defaultdict(lambda: [("id", "level", "age", "id1", "id2", "id3", "id4")])
    for eye in eyes:
        eye_id = f"{eye.patient}_00000000_{'left' if eye.left else 'right'}"
        names = [f"{eye_id}_{view + 4 * eye.left:02}" for view in (1, 2, 3, 4)]
        for name, drawn in zip(names, eye.views, strict=True):
            save_picture(folder / eye.subset / f"{name}.jpg", drawn.pixels)
        tables[eye.subset].append((eye_id, eye.grade, 0, *names))
    for subset, rows in tables.items():
        save_table(folder / f"{subset}_fourpic_label.csv", rows)


FORMAT = DatasetFormat(
    read_mfiddr,
    recognise=lambda names: "train_fourpic_label.csv" in names,
    mock=MockLayout(Cohort({"train": 6, "test": 2}, eyes=2, views=4), write_mock),
)
