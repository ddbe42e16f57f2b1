"""Reading and scoring a user's table of predictions."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.progress import say
from fundusgraph.data.spreadsheet import Sheet, parse_grade, parse_number, read_sheet
from fundusgraph.metrics.scores import Scores, score

# Probabilities that were rounded to two places still pass; logits and percentages do not.
_ROUNDING = 0.005


@dataclass(frozen=True)
class PredictionColumns:
    """The parsed columns of a table of predictions. `graded` has `label`, `prediction` or both."""

    graded: dict[str, list[int]]
    probabilities: list[list[float]] | None


def score_table(path: Path, grades: int = 5) -> Scores:
    """Score a CSV or xlsx file of predictions, as `fundusgraph metrics` does.

    Args:
        path: A table with `label`, and with `prediction`, or `p0`, `p1`, ..., or both. With both,
            `prediction` is the grade and the probabilities give the AUC.
        grades: The number of grades on the scale.

    Example:
        score_table(Path("predictions.csv")).summary["qwk"]
    """
    cure = "Correct or remove these rows, or give the number of grades with --grades"
    columns = read_prediction_columns(_without_ungraded(read_sheet(path, ["label"])), grades, cure)
    labels, predictions = columns.graded["label"], columns.graded.get("prediction")
    return score(labels, predictions, probabilities=columns.probabilities, grades=grades)


def _without_ungraded(sheet: Sheet) -> Sheet:
    """Drop the eyes that lack a grade or a label, if `fundusgraph grade` wrote the table."""
    if not {"status", "p_referable"} <= set(sheet.columns):
        return sheet
    pairs = zip(sheet.rows, sheet.records("label", "prediction"), strict=True)
    rows = [row for row, (_, cells) in pairs if all(cells)]
    if left := len(sheet.rows) - len(rows):
        say(f"Eyes that lack a grade or a label, and are not scored: {left:,}.")
    return replace(sheet, rows=rows)


def read_prediction_columns(sheet: Sheet, grades: int, cure: str) -> PredictionColumns:
    """Parse a table's grades and probabilities. One error lists all bad rows, after `cure`."""
    path = sheet.path
    graded = [name for name in ("label", "prediction") if name in sheet.columns]
    probability_columns = _probability_columns(sheet, grades)
    if "prediction" not in graded and not probability_columns:
        raise DataError(
            f"{path} has neither 'prediction' nor p0 to p{grades - 1}. Add one of them."
        )
    if not sheet.rows:
        raise DataError(f"{path} has a header and no rows. Add a row for each eye.")

    columns: dict[str, list[int]] = {name: [] for name in graded}
    probabilities, faults = [], []
    for line, cells in sheet.records(*graded, *probability_columns):
        for name, cell in zip(graded, cells, strict=False):
            if (grade := parse_grade(cell, grades)) is None:
                faults.append(f"line {line}: {name} {cell!r} is not a grade from 0 to {grades - 1}")
            else:
                columns[name].append(grade)
        row = [value for value in map(parse_number, cells[len(graded) :]) if value is not None]
        if len(row) < len(probability_columns) or not all(0 <= value <= 1 for value in row):
            faults.append(f"line {line}: {cells[len(graded) :]} are not all numbers from 0 to 1")
        elif row and abs(sum(row) - 1) > _ROUNDING * grades + 1e-9:
            faults.append(f"line {line}: the probabilities sum to {sum(row):.3f}, not 1")
        probabilities.append(row)
    if faults:
        raise DataError(f"{path} cannot be scored. {cure}:{listing(faults)}")
    return PredictionColumns(columns, probabilities if probability_columns else None)


def _probability_columns(sheet: Sheet, grades: int) -> list[str]:
    """The names `p0`, `p1` and so on, or none if the table has no probabilities."""
    found = {name for name in sheet.columns if re.fullmatch(r"p\d+", name)}
    expected = [f"p{grade}" for grade in range(grades)]
    if found and found != set(expected):
        raise DataError(
            f"{sheet.path} has the probabilities {', '.join(sorted(found))}, but {grades} grades "
            f"need p0 to p{grades - 1}. Correct the columns, or the number of grades (for "
            "`fundusgraph metrics`, with --grades)."
        )
    return expected if found else []
