"""Both papers' metrics, always over the full list of grades. docs/metrics.md defines them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fundusgraph.core.errors import DataError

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
    auc = [None if chances is None else _auc(truth == g, chances[:, g]) for g in range(grades)]
    return score_confusion(confusion, auc)


def score_confusion(matrix: ArrayLike, auc: list[Value] | None = None) -> Scores:
    confusion = np.asarray(matrix, dtype=np.int64)
    hits, true, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    total = true.sum()
    by_grade = {
        "precision": _ratios(hits, called),
        "sensitivity": _ratios(hits, true),
        "specificity": _ratios(total - true - called + hits, total - true),
        "f1": _ratios(2 * hits, true + called),
        "auc": auc or [None] * len(hits),
    }
    distance = np.abs(np.subtract.outer(np.arange(len(hits)), np.arange(len(hits))))
    # A grade that occurs and is never predicted earns no precision. Leaving it out of the
    # weighted mean would reward a model for ignoring the hard grades.
    earned = [value or 0.0 for value in by_grade["precision"]]
    summary = {
        "accuracy": _ratio(hits.sum(), total),
        "kappa": _kappa(confusion, distance.clip(max=1)),
        "qwk": _kappa(confusion, distance**2),
        "precision_weighted": _mean(earned, true),
        "f1_weighted": _mean(by_grade["f1"], true),
        "f1_macro": _mean(by_grade["f1"]),
        "specificity_weighted": _mean(by_grade["specificity"], true),
        "specificity_macro": _mean(by_grade["specificity"]),
        "auc_macro": _mean(by_grade["auc"]),
    }
    return Scores(summary, by_grade, confusion)


def _grades(values: ArrayLike, grades: int, what: str) -> NDArray[np.int64]:
    array = np.asarray(values)
    if array.ndim != 1 or not np.isin(array, np.arange(grades)).all():
        raise DataError(f"The {what} must be a list of whole numbers from 0 to {grades - 1}.")
    return array.astype(np.int64)


def _ratio(part: float, whole: float) -> Value:
    return float(part / whole) if whole else None


def _ratios(parts: NDArray[np.int64], wholes: NDArray[np.int64]) -> list[Value]:
    return [_ratio(part, whole) for part, whole in zip(parts, wholes, strict=True)]


def _mean(values: Iterable[Value], weights: NDArray[np.int64] | None = None) -> Value:
    """Over the defined values."""
    pairs = [
        (value, 1 if weights is None else weights[grade])
        for grade, value in enumerate(values)
        if value is not None
    ]
    return _ratio(sum(v * weight for v, weight in pairs), sum(weight for _, weight in pairs))


def _kappa(confusion: NDArray[np.int64], cost: NDArray[np.int64]) -> Value:
    by_chance = np.outer(confusion.sum(axis=1), confusion.sum(axis=0)).astype(np.float64)
    share = _ratio(float((cost * confusion).sum()) * confusion.sum(), (cost * by_chance).sum())
    return None if share is None else 1 - share


def _auc(positive: NDArray[np.bool_], chance: NDArray[np.float64]) -> Value:
    """The share of pairs in which the positive eye ranks higher, with ties as halves.

    Importing scikit-learn for this would take longer than all else that a table needs.
    """
    ill, others = chance[positive], np.sort(chance[~positive])
    halves = np.searchsorted(others, ill, "left") + np.searchsorted(others, ill, "right")
    return _ratio(halves.sum(), 2 * len(ill) * len(others))
