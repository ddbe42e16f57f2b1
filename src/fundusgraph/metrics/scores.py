"""Scoring arrays of labels and predictions with the metrics that the two papers report."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fundusgraph.core.errors import DataError
from fundusgraph.metrics.calibration import Floats, Screened
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.resamples import Resamples

# These need no calibration. Training logs them for each epoch, and can select the epoch by one.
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

Value = float | None


@dataclass(frozen=True)
class Scores:
    """The papers' metrics on one test set, as fractions. An undefined value is None.

    Attributes:
        summary: The value of each of `SUMMARY_METRICS`.
        by_grade: `precision`, `sensitivity`, `specificity`, `f1` and `auc`, each by grade.
        confusion: The confusion matrix, with a row for each true grade.
    """

    summary: dict[str, Value]
    by_grade: dict[str, list[Value]]
    confusion: NDArray[np.int64]

    def flat(self) -> dict[str, Value]:
        """All the scores in one dictionary, with keys such as `qwk` and `sensitivity_4`."""
        by_grade = {
            f"{name}_{grade}": value
            for name, values in self.by_grade.items()
            for grade, value in enumerate(values)
        }
        return {**self.summary, **by_grade}

    def covered(self, metric: str) -> list[int]:
        """The grades for which `metric` is defined, which are those that its macro mean covers."""
        return [grade for grade, value in enumerate(self.by_grade[metric]) if value is not None]

    def as_json(self) -> dict[str, object]:
        """The scores as `fundusgraph metrics --json` prints them."""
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
    """Score predicted grades against the true ones.

    Args:
        labels: Each eye's true grade, counted from 0.
        predictions: Each eye's predicted grade. By default, its most probable one.
        probabilities: (eyes, grades). Without them, the AUCs are undefined.
        grades: The number of grades on the scale, whether or not they all occur.

    Example:
        >>> round(score([0, 0, 1, 1, 4, 4], [0, 1, 1, 4, 4, 1]).summary["qwk"], 3)
        0.412
    """
    truth = _checked_grades(labels, grades, "labels")
    raw = np.broadcast_to(np.nan, (len(truth), grades))
    if probabilities is not None:
        raw = np.asarray(probabilities, dtype=np.float64)
        if raw.shape != (len(truth), grades) or np.isnan(raw).any():
            raise DataError(f"Probabilities must be numbers in the shape ({len(truth)}, {grades}).")
    elif predictions is None:
        raise DataError("Scoring needs predictions or probabilities.")
    given = raw.argmax(axis=1) if predictions is None else predictions
    predicted = _checked_grades(given, grades, "predictions")
    if len(predicted) != len(truth):
        raise DataError(f"There are {len(truth)} labels and {len(predicted)} predictions.")
    once = np.ones((len(truth), 1), np.float32)
    eyes = Resamples(truth, predicted, raw, once, lambda: Screened(raw, None, truth, predicted))
    by_grade = {**eyes.by_grade, "auc": eyes.auc_by_grade}
    return Scores(
        summary={name: single_value(METRICS[name].formula(eyes)) for name in SUMMARY_METRICS},
        by_grade={name: list(map(single_value, values)) for name, values in by_grade.items()},
        confusion=eyes.confusion[..., 0].astype(np.int64),
    )


def single_value(values: Floats) -> Value:
    """A formula's result for a single resample as a float, or None if it is undefined."""
    return None if np.isnan(values[0]) else float(values[0])


def _checked_grades(values: ArrayLike, grades: int, what: str) -> NDArray[np.int64]:
    array = np.asarray(values)
    if array.ndim != 1 or not np.isin(array, np.arange(grades)).all():
        raise DataError(f"The {what} must be a list of whole numbers from 0 to {grades - 1}.")
    return array.astype(np.int64)
