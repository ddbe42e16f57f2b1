"""CheXpert: a study's frontal and lateral radiograph as its two views."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.core.search import MAX_DEPTH, entries, find_file
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.data.readers.cells import unexpected
from fundusgraph.data.readers.folders import Photographs, require
from fundusgraph.data.spreadsheet import column_key, parse_number, read_sheet

_VIEWS = ("frontal", "lateral")
_PATH = re.compile(r"(?:.*/)?((patient\d+)/(study\d+)/view(\d+)_(frontal|lateral)\.\w+)")
_NOT_FINDINGS = ("path", "sex", "age", "frontal_lateral", "ap_pa")
_UNCERTAIN = {"ignore": None, "negative": 0, "positive": 1}

# A study's radiographs as (number, view, path), and its labels, of which None is uncertain.
_Study = tuple[list[tuple[int, str, str]], set[int | None]]


def read_chexpert(
    folder: Path, target: str = "No Finding", uncertain: str = "ignore", pairing: str = "both"
) -> Manifest:
    """Grade 1 means that `target` is present, and 0 that it is absent or not mentioned.

    Args:
        uncertain: An uncertain study is left out ("ignore"), or is "negative" or "positive".
        pairing: Keep studies that have "both" views, or those with "any".
    """
    tables = {"train": require(folder, "train.csv", "CheXpert")}
    problems = []
    if valid := find_file(folder, "valid.csv"):
        tables["valid"] = valid
    else:
        problems.append(Problem("subset_left_out", f"{folder} does not hold valid.csv."))
    homes, pictures = _homes(folder), Photographs(folder, folder)
    samples = []
    for subset, table in tables.items():
        usual = Path(os.path.relpath(table.parent / subset, folder)).as_posix()
        for (patient, study), (files, labels) in _studies(table, target).items():
            name, home = f"{patient}/{study}", homes.get(patient, usual)
            found = {path: pictures.find(f"{home}/{path}") for _, _, path in files}
            paths = tuple(found[path] for _, _, path in files)
            # As earlier work does, keep the highest-numbered radiograph of each view.
            kept = {view: found[path] for _, view, path in sorted(files)}
            grade, *others = {_UNCERTAIN[uncertain] if it is None else it for it in labels}
            if others:
                kind, why = "conflicting_grades", f"its radiographs differ on {target}"
            elif pairing == "both" and len(kept) < len(_VIEWS):
                kind, why = "unpaired", f"it has only a {files[0][1]} view"
            elif grade is None:
                kind, why = "uncertain", f"{target} is uncertain"
            else:
                samples.append(Sample(name, patient, subset, grade, (*map(kept.get, _VIEWS),)))
                problems += _repeats(paths, set(kept.values()))
                continue
            problems.append(Problem(kind, f"{name} is left out, as {why}.", paths))
    return Manifest(folder, samples, problems)


def _studies(table: Path, target: str) -> dict[tuple[str, str], _Study]:
    sheet = read_sheet(table, ["path"])
    findings = [column for column in sheet.columns if column and column not in _NOT_FINDINGS]
    if column_key(target) not in findings:
        raise ConfigError(f"{table} has no finding '{target}'. {suggest(target, findings)}")
    studies: dict[tuple[str, str], _Study] = defaultdict(lambda: ([], set()))
    for line, (path, cell) in sheet.records("path", column_key(target)):
        if not (name := _PATH.fullmatch(path.replace("\\", "/"))):
            raise unexpected(table, line, path, "a path like patient1/study1/view1_frontal.jpg")
        value = parse_number(cell or "0")
        if value is None or value not in (-1, 0, 1):
            raise unexpected(table, line, cell, "1, 0, -1 or blank")
        files, labels = studies[name[2], name[3]]
        files.append((int(name[4]), name[5], name[1]))
        labels.add(None if value < 0 else int(value))
    return studies


def _homes(root: Path) -> dict[str, str]:
    """The folder in which each patient's lies: releases differ above that level."""
    homes: dict[str, str] = {}
    pending = [str(root)]
    for _ in range(MAX_DEPTH):
        inside = [entry for folder in pending for entry in entries(folder) if entry.is_dir()]
        pending = [entry.path for entry in inside if not entry.name.startswith("patient")]
        for entry in inside:
            if entry.name.startswith("patient"):
                homes.setdefault(entry.name, Path(entry.path).parent.relative_to(root).as_posix())
    return homes


def _repeats(paths: tuple[str, ...], kept: set[str]) -> Iterator[Problem]:
    for path in paths:
        if path not in kept:
            message = f"{path} is left out, as its study has a later one of that view."
            yield Problem("extra_photograph", message, (path,))
