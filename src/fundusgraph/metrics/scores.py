"""Both papers' metrics, always over the full list of grades. docs/metrics.md defines them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fundusgraph.core.errors import DataError
from fundusgraph.metrics.calibration import Floats
from fundusgraph.metrics.formulas import auc_scores, confusion_scores, grade_mean

SUMMARY_METRICS = (
    "accuracy",
    "kappa",
    "qwk",
    "precision_weighted",
    "f1_weighted",
    "f1_macro",
    "specificity_weighted",
    "specificity_macro",
    "auc_macro",
)
GRADE_METRICS = ("precision", "sensitivity", "specificity", "f1", "auc")

Value = float | None


@dataclass(frozen=True)
class Scores:
    """Fractions, with None for an undefined value. Rows of `confusion` are the true grade."""

    summary: dict[str, Value]
    by_grade: dict[str, list[Value]]
    confusion: NDArray[np.int64]

    def flat(self) -> dict[str, Value]:
        """Every number under a name of its own, such as `qwk` or `sensitivity_4`."""
        by_grade = {
            f"{name}_{grade}": value
            for name, values in self.by_grade.items()
            for grade, value in enumerate(values)
        }
        return {**self.summary, **by_grade}

    def covered(self, metric: str) -> list[int]:
        """The grades for which `metric` is defined, and so those that its macro mean covers."""
        return [grade for grade, value in enumerate(self.by_grade[metric]) if value is not None]

    def as_json(self) -> dict[str, object]:
        return {
            "samples": int(self.confusion.sum()),
            **self.summary,
            **self.by_grade,
            "f1_macro_grades": self.covered("f1"),
            "auc_macro_grades": self.covered("auc"),
            "confusion": self.confusion.tolist(),
        }


def score(
    labels: ArrayLike,
    predictions: ArrayLike | None = None,
    *,
    probabilities: ArrayLike | None = None,
    grades: int = 5,
) -> Scores:
    """Score predicted grades; without them, the most probable ones. AUC needs probabilities."""
    truth = _grades(labels, grades, "labels")
    chances = None if probabilities is None else np.asarray(probabilities, dtype=np.float64)
    if chances is not None and (chances.shape != (len(truth), grades) or np.isnan(chances).any()):
        raise DataError(f"Probabilities must be numbers in the shape ({len(truth)}, {grades}).")
    if predictions is None:
        if chances is None:
            raise DataError("Scoring needs predictions or probabilities.")
        predictions = chances.argmax(axis=1)
    predicted = _grades(predictions, grades, "predictions")
    if len(predicted) != len(truth):
        raise DataError(f"There are {len(truth)} labels and {len(predicted)} predictions.")
    confusion = np.bincount(truth * grades + predicted, minlength=grades**2).reshape(grades, grades)
    if chances is None:
        return score_confusion(confusion)
    aucs = auc_scores(truth, chances, np.ones((len(truth), 1), np.float32))
    return score_confusion(confusion, [_value(aucs[f"auc_{g}"]) for g in range(grades)])


def score_confusion(matrix: ArrayLike, auc: list[Value] | None = None) -> Scores:
    confusion = np.asarray(matrix, dtype=np.int64)
    grades = range(len(confusion))
    aucs = np.array(auc or [None] * len(grades), dtype=np.float64)[:, None]
    found = confusion_scores(confusion[..., None].astype(np.float64))
    found |= {"auc_macro": grade_mean(aucs), **{f"auc_{g}": aucs[g] for g in grades}}
    summary = {name: _value(found[name]) for name in SUMMARY_METRICS}
    by_grade = {name: [_value(found[f"{name}_{g}"]) for g in grades] for name in GRADE_METRICS}
    return Scores(summary, by_grade, confusion)


def _grades(values: ArrayLike, grades: int, what: str) -> NDArray[np.int64]:
    array = np.asarray(values)
    if array.ndim != 1 or not np.isin(array, np.arange(grades)).all():
        raise DataError(f"The {what} must be a list of whole numbers from 0 to {grades - 1}.")
    return array.astype(np.int64)


def _value(only: Floats) -> Value:
    return None if np.isnan(only[0]) else float(only[0])
