"""APTOS 2019: the competition's training set. Its test set has no public grades."""

import re
from collections.abc import Sequence
from pathlib import Path

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.search import find_file
from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.data.phantom.mock import Cohort, MockEye, save_picture, save_table
from fundusgraph.data.readers.base import DatasetFormat, FolderIndex, MockLayout
from fundusgraph.data.readers.files import ImageIndex, require, require_grade
from fundusgraph.data.spreadsheet import read_pairs, read_sheet

_COLUMNS = ("id_code", "diagnosis")


def read_aptos(folder: Path, ids_file: Path | None = None) -> Manifest:
    """Read APTOS. If `ids_file` is given, keep only the photographs that it lists."""
    if not find_file(folder, "train.csv") and find_file(folder, "train_1.csv"):
        raise DataError(
            f"{folder} is an unofficial split of APTOS, with train_1.csv for train.csv. Get the "
            "competition's archive, or name a table as 'labels' of a dataset of your own."
        )
    table = require(folder, "train.csv", "APTOS")
    files = ImageIndex(folder, require(folder, "train_images", "APTOS"))
    samples = [
        Sample(name, name, "train", require_grade(table, line, cell), (files.find(f"{name}.png"),))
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
    """Read the id at the start of each line, and refuse any that is not `known`."""
    names = [stem(re.split(r"[\s,;]", cells[0])[0].strip('"')) for _, cells in read_pairs(file)]
    if names and not re.search(r"\d", names[0]) and names[0] not in known:
        del names[0]  # A header.
    if unknown := [name for name in names if name not in known]:
        raise DataError(
            f"{file} lists ids that APTOS lacks. If a spreadsheet has turned them into numbers, "
            f"save the column as text:{listing(unknown)}"
        )
    return set(names)


def write_mock(folder: Path, eyes: Sequence[MockEye]) -> None:
    """Save drawn eyes in APTOS's layout."""
    rows: list[Sequence[object]] = [("id_code", "diagnosis")]
    for eye in eyes:
        name = f"{eye.number:012x}"
        save_picture(folder / "train_images" / f"{name}.png", eye.views[0].pixels)
        rows.append((name, eye.grade))
    save_table(folder / "train.csv", rows)


def _is_aptos(names: FolderIndex) -> bool:
    """Tell APTOS by its folder and its table together, as anybody may have train_images."""
    return "train_images" in names and ("train.csv" in names or "train_1.csv" in names)


FORMAT = DatasetFormat(read_aptos, _is_aptos, MockLayout(Cohort({"train": 18}), write_mock))
