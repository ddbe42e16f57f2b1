"""Importing a user's file of predictions as a run, matched to a split's test eyes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.formats import PREDICTIONS
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.data.eyes import RunData
from fundusgraph.data.manifest import Sample
from fundusgraph.data.spreadsheet import Sheet, read_sheets
from fundusgraph.metrics.predictions import Predictions, RunPredictions
from fundusgraph.metrics.table import PredictionColumns, read_prediction_columns

# `sample` is what the split's parts.csv calls the id, and users start from that file.
_KEYS = ("id", "image", "sample")


def import_predictions(data: RunData) -> None:
    """Write the predictions folder of an imported run, unless it is up to date."""
    run, file = data.run, data.run.imported
    assert file
    folder, grades = data.layout.predictions(run), run.dataset.grades
    checksum = digest([file_digest(file), data.dataset_checksum, data.checksum("test")])
    if PREDICTIONS.is_current(folder, checksum):
        return
    eyes = data.split.samples(data.manifest, "test")
    labels = np.array([eye.grade for eye in eyes], np.int64)
    wanted = "id, image or sample"
    sheet = next(read_sheets(file, lambda keys: any(key in keys for key in _KEYS), wanted))
    parts = data.layout.split(run.split) / "parts.csv"
    rows = _test_rows(eyes, data.manifest.samples, sheet, parts)
    sheet = replace(sheet, rows=[sheet.rows[row] for row in rows])
    columns = read_prediction_columns(sheet, len(grades), "Correct these rows")
    _require_same_labels(sheet, columns, eyes)
    probabilities = _probabilities(sheet, columns, len(grades))
    record = {
        "checksum": checksum,
        "test_dataset": run.dataset.name,
        "dataset_checksum": data.dataset_checksum,
        "eyes": {"validation": 0, "test": len(eyes)},
        "imported": file.name,
        "grades_only": columns.probabilities is None,
        "model": {
            "run": run.id,
            "grades": grades,
            "checksum": checksum,
            "epoch": None,
        },
    }
    test = Predictions.pseudonymous("test", [eye.patient for eye in eyes], labels, probabilities)
    validation = Predictions([], [], labels[:0], probabilities[:0])
    RunPredictions(record, test, validation, probabilities[:, :0], []).save(folder)


def _test_rows(
    test: Sequence[Sample], known: Sequence[Sample], sheet: Sheet, parts: Path
) -> list[int]:
    """The index of each test eye's row in the sheet. Rows of other eyes are ignored."""
    eye_of, tested = _eye_lookup(known), {eye.id for eye in test}
    rows: dict[str, int] = {}
    twice = []
    # An `id` beside `image` may merely number the rows.
    keys = [key for key in _KEYS if key in sheet.columns]
    key = max(keys, key=lambda key: sum(bool(eye_of(name)) for _, (name,) in sheet.records(key)))
    for row, (line, (name,)) in enumerate(sheet.records(key)):
        if (eye := eye_of(name)) in tested and rows.setdefault(eye, row) != row:
            twice.append(f"lines {sheet.rows[rows[eye]][0]} and {line}: {eye}")
    if twice:
        raise DataError(f"{sheet.path} has some eyes twice. Keep one row for each:{listing(twice)}")
    if lacking := [eye.id for eye in test if eye.id not in rows]:
        raise DataError(
            f"{sheet.path} lacks {len(lacking):,} of the {len(test):,} test eyes that {parts} "
            f"lists. Name each in the column '{key}', by its id or by one of its photographs:"
            + listing(lacking)
        )
    return [rows[eye.id] for eye in test]


def _eye_lookup(eyes: Sequence[Sample]) -> Callable[[str], str]:
    """A function from an eye's id or a photograph's name to the eye's id.

    The function returns "" for a name that fits no eye, or several.
    """
    ids = {eye.id: eye.id for eye in eyes}
    owners: dict[tuple[str, ...], set[str]] = {}
    for eye in eyes:
        for path in map(PurePosixPath, filter(None, eye.images)):
            for parts in (path.parts, path.with_suffix("").parts):
                for start in range(len(parts)):
                    owners.setdefault(parts[start:], set()).add(eye.id)

    def find(name: str) -> str:
        parts = PurePosixPath(name.replace("\\", "/")).parts
        tails = (owners.get(parts[start:]) for start in range(len(parts)))
        fitting = next(filter(None, tails), set())
        return ids.get(name) or (min(fitting) if len(fitting) == 1 else "")

    return find


def _require_same_labels(sheet: Sheet, columns: PredictionColumns, eyes: Sequence[Sample]) -> None:
    faults = [
        f"line {line}: {eye.id} has grade {eye.grade}, not {label}"
        for (line, _), eye, label in zip(
            sheet.rows, eyes, columns.graded.get("label", ()), strict=False
        )
        if label != eye.grade
    ]
    if faults:
        raise DataError(
            f"{sheet.path} has other labels than the dataset, so its rows may be of other eyes. "
            f"Correct them, or take out the column 'label':{listing(faults)}"
        )


def _probabilities(sheet: Sheet, columns: PredictionColumns, grades: int) -> NDArray[np.float32]:
    """The table's probabilities, or one-hot ones if it has only grades.

    Tables score the most probable grade, so any `prediction` must be that grade.
    """
    predicted = columns.graded.get("prediction")
    if columns.probabilities is None:
        return np.eye(grades, dtype=np.float32)[columns.graded["prediction"]]
    chances = np.array(columns.probabilities, np.float32)
    if predicted:
        chosen = (np.arange(len(chances)), np.array(predicted))
        if len(lower := np.flatnonzero(chances[chosen] < chances.max(axis=1))):
            raise DataError(
                f"{sheet.path}: 'prediction' is not always the most probable grade. Take out "
                "either it or the probabilities:"
                + listing([f"line {sheet.rows[row][0]}" for row in lower])
            )
        # Rounding can tie two probabilities. The prediction then settles which is higher.
        tied = chances.argmax(axis=1) != chosen[1]
        raised = np.nextafter(chances[chosen], np.float32(1))
        chances[chosen] = np.where(tied, raised, chances[chosen])
    return chances
