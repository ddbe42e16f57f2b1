"""MFIDDR: four views of each eye, centred on the macula, on the disc, above it and below it."""

import re
from pathlib import Path

from fundusgraph.core.search import find_file
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.readers.cells import grade_in, unexpected
from fundusgraph.data.readers.folders import Photographs, require
from fundusgraph.data.spreadsheet import read_sheet

# The views come from these columns: a name's suffix is 01 to 04 for some left eyes as well.
_COLUMNS = ("id", "level", "id1", "id2", "id3", "id4")
_EYE = re.compile(r"(\d+_\d+)_(?:left|right)", re.IGNORECASE)


def read_mfiddr(folder: Path) -> Manifest:
    samples = []
    for subset in ("train", "test"):
        table = require(folder, f"{subset}_fourpic_label.csv", "MFIDDR")
        # The public sample keeps its photographs in train-examples and test-examples.
        own = find_file(folder, subset) or find_file(folder, f"{subset}-examples")
        files = Photographs(folder, own or table.parent / subset)
        for line, (eye, level, *views) in read_sheet(table, _COLUMNS).records(*_COLUMNS):
            if not (name := _EYE.fullmatch(eye)):
                raise unexpected(table, line, eye, "an eye's id such as 7_00112233_left")
            images = tuple(files.find(f"{view}.jpg") if view else None for view in views)
            samples.append(Sample(eye, name[1], subset, grade_in(table, line, level), images))
    return Manifest(folder, samples)
