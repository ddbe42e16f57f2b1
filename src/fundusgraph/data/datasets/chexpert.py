"""CheXpert: a study's frontal and lateral radiograph as its two views."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.core.search import MAX_DEPTH, entries, find_file
from fundusgraph.data.manifest import Manifest, Problem, Sample
from fundusgraph.data.phantom.mock import Cohort, MockEye, Tables, save_picture, save_table
from fundusgraph.data.readers.base import DatasetFormat, FolderIndex, MockLayout
from fundusgraph.data.readers.files import ImageIndex, require, unexpected_cell
from fundusgraph.data.spreadsheet import column_key, parse_number, read_sheet

_VIEWS = ("frontal", "lateral")
_PATH = re.compile(r"(?:.*/)?((patient\d+)/(study\d+)/view(\d+)_(frontal|lateral)\.\w+)")
_NOT_FINDINGS = ("path", "sex", "age", "frontal_lateral", "ap_pa")
_UNCERTAIN = {"ignore": None, "negative": 0, "positive": 1}
_CHEST_FINDINGS = (
    *("Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema"),
    *("Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion"),
    *("Pleural Other", "Fracture", "Support Devices"),
)

# A study's radiographs as (number, view, path), and its labels, of which None is uncertain.
_Study = tuple[list[tuple[int, str, str]], set[int | None]]


def read_chexpert(
    folder: Path, target: str = "No Finding", uncertain: str = "ignore", pairing: str = "both"
) -> Manifest:
    """Read CheXpert. Grade 1 means that `target` is present, and 0 that it is absent or unnamed.

    Args:
        folder: The dataset's folder.
        target: The finding to classify, as a column of train.csv.
        uncertain: An uncertain study is left out ("ignore"), or is "negative" or "positive".
        pairing: Keep studies that have "both" views, or those with "any".
    """
    tables = {"train": require(folder, "train.csv", "CheXpert")}
    problems = []
    if valid := find_file(folder, "valid.csv"):
        tables["valid"] = valid
    else:
        problems.append(Problem("subset_left_out", f"{folder} does not hold valid.csv."))
    homes, pictures = _patient_folders(folder), ImageIndex(folder, folder)
    samples = []
    for subset, table in tables.items():
        usual = Path(os.path.relpath(table.parent / subset, folder)).as_posix()
        for (patient, study), (files, labels) in _studies(table, target).items():
            name, home = f"{patient}/{study}", homes.get(patient, usual)
            found = {path: pictures.find(f"{home}/{path}") for _, _, path in files}
            paths = tuple(found[path] for _, _, path in files)
            # As earlier work does, keep the highest-numbered radiograph of each view.
            kept = {view: found[path] for _, view, path in sorted(files)}
            grade, *others = {_UNCERTAIN[uncertain] if label is None else label for label in labels}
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
    """Group a table's radiographs and their labels for `target` by patient and study."""
    sheet = read_sheet(table, ["path"])
    findings = [column for column in sheet.columns if column and column not in _NOT_FINDINGS]
    if column_key(target) not in findings:
        raise ConfigError(f"{table} has no finding '{target}'. {suggest(target, findings)}")
    studies: dict[tuple[str, str], _Study] = defaultdict(lambda: ([], set()))
    for line, (path, cell) in sheet.records("path", column_key(target)):
        if not (name := _PATH.fullmatch(path.replace("\\", "/"))):
            raise unexpected_cell(
                table, line, path, "a path like patient1/study1/view1_frontal.jpg"
            )
        value = parse_number(cell or "0")
        if value is None or value not in (-1, 0, 1):
            raise unexpected_cell(table, line, cell, "1, 0, -1 or blank")
        files, labels = studies[name[2], name[3]]
        files.append((int(name[4]), name[5], name[1]))
        labels.add(None if value < 0 else int(value))
    return studies


def _patient_folders(root: Path) -> dict[str, str]:
    """Map each patient to the folder that holds theirs. Releases differ above that level."""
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
    """Report each of a study's radiographs that a later one of the same view replaces."""
    for path in paths:
        if path not in kept:
            message = f"{path} is left out, as its study has a later one of that view."
            yield Problem("extra_photograph", message, (path,))


def _is_chexpert(names: FolderIndex) -> bool:
    """Tell CheXpert by the header of its train.csv, a name that many datasets use."""
    for table in filter(Path.is_file, map(Path, names.get("train.csv", ()))):
        with table.open("rb") as file:
            if b"frontal/lateral" in file.read(1000).lower():
                return True
    return False


def write_mock(folder: Path, eyes: Sequence[MockEye]) -> None:
    """Save drawn eyes, in grey, as CheXpert's radiographs. A diseased one has every finding."""
    header = ("Path", "Sex", "Age", "Frontal/Lateral", "AP/PA", "No Finding", *_CHEST_FINDINGS)
    tables: Tables = defaultdict(lambda: [header])
    release = "CheXpert-v1.0-small"
    for eye in eyes:
        study = f"{release}/{eye.subset}/patient{eye.patient:05}/study1"
        healthy, diseased = ("", "1.0") if eye.grade else ("1.0", "")
        labels = (healthy, *[diseased] * len(_CHEST_FINDINGS))
        for index, (view, projection) in enumerate((("Frontal", "PA"), ("Lateral", ""))):
            path = f"{study}/view{index + 1}_{view.lower()}.jpg"
            grey = cv2.cvtColor(eye.views[index].pixels, cv2.COLOR_RGB2GRAY)
            save_picture(folder / path, np.asarray(grey, dtype=np.uint8))
            tables[eye.subset].append((path, "Unknown", 0, view, projection, *labels))
    for subset, rows in tables.items():
        save_table(folder / release / f"{subset}.csv", rows)


FORMAT = DatasetFormat(
    read_chexpert,
    recognise=_is_chexpert,
    mock=MockLayout(Cohort({"train": 48, "valid": 2}, views=2, grades=(0, 4)), write_mock),
    grades=2,
)
