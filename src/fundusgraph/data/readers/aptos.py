"""APTOS 2019: the competition's training set. Its test set has no public grades."""

import re
from pathlib import Path

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.search import find_file
from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.data.readers.cells import grade_in
from fundusgraph.data.readers.folders import Photographs, require
from fundusgraph.data.spreadsheet import read_pairs, read_sheet

_COLUMNS = ("id_code", "diagnosis")


def read_aptos(folder: Path, ids_file: Path | None = None) -> Manifest:
    """`ids_file` starts each line with the id of a photograph to keep."""
    if not find_file(folder, "train.csv") and find_file(folder, "train_1.csv"):
        raise DataError(
            f"{folder} is an unofficial split of APTOS, with train_1.csv for train.csv. Get the "
            "competition's archive, or name a table as 'labels' of a dataset of your own."
        )
    table = require(folder, "train.csv", "APTOS")
    files = Photographs(folder, require(folder, "train_images", "APTOS"))
    samples = [
        Sample(name, name, "train", grade_in(table, line, cell), (files.find(f"{name}.png"),))
        for line, (name, cell) in read_sheet(table, _COLUMNS).records(*_COLUMNS)
    ]
    problems = []
    if find_file(table.parent, "test_images"):
        message = "test_images is left out, as its grades are not public."
        problems.append(Problem("subset_left_out", message))
    if ids_file:
        kept = _listed(ids_file, {sample.id.lower() for sample in samples})
        problems += [
            Problem(
                "not_selected", f"{s.id} is not in {ids_file.name}.", (*filter(None, s.images),)
            )
            for s in samples
            if s.id.lower() not in kept
        ]
        samples = [sample for sample in samples if sample.id.lower() in kept]
    return Manifest(folder, samples, problems)


def _listed(file: Path, known: set[str]) -> set[str]:
    names = [stem(re.split(r"[\s,;]", cells[0])[0].strip('"')) for _, cells in read_pairs(file)]
    if names and not re.search(r"\d", names[0]) and names[0] not in known:
        del names[0]  # A header.
    if unknown := [name for name in names if name not in known]:
        raise DataError(
            f"{file} lists ids that APTOS lacks. If a spreadsheet has turned them into numbers, "
            f"save the column as text:{listing(unknown)}"
        )
    return set(names)
