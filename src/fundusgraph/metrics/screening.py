"""Scores of a grader as a screening test, in one table. docs/metrics.md defines them.

Each takes `weights` (eyes, resamples), so that one function gives a score and its bootstrap.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fundusgraph.metrics.calibration import Floats, first_referable, referable_probability
from fundusgraph.metrics.formulas import auc

REVIEW_PERCENTAGES = (10, 20, 30, 40, 50)

_BINS = 10
# A file of grades alone gives the wrong ones a probability of 0, whose loss would be infinite.
_LEAST_PROBABILITY = 1e-15

Flags = NDArray[np.bool_]
Weights = NDArray[np.float32]


class Screened(NamedTuple):
    """`probabilities` are calibrated. `referred` is None if no threshold is known."""

    probabilities: Floats
    referred: Flags | None
    labels: NDArray[np.int64]
    grades: NDArray[np.int64]

    @property
    def ill(self) -> Flags:
        return self.labels >= first_referable(self.probabilities.shape[1])


@dataclass(frozen=True)
class Metric:
    """`heading` is a table's upper heading, and its lower. NaN stands for an undefined value."""

    heading: tuple[str, str]
    formula: Callable[[Screened, Weights], Floats]
    lower_is_better: bool = False
    most: float = 1.0
    tested: bool = True


def _mean(values: NDArray[np.generic] | None, among: Flags, weights: Weights) -> Floats:
    total, result = among @ weights, np.full(weights.shape[1], np.nan)
    if values is not None:
        sums = np.where(among, values, 0) @ weights
        np.divide(sums, total, result, where=total > 0, dtype=np.float64)
    return result


def _sensitivity(eyes: Screened, weights: Weights) -> Floats:
    return _mean(eyes.referred, eyes.ill, weights)


def _specificity(eyes: Screened, weights: Weights) -> Floats:
    return _mean(None if eyes.referred is None else ~eyes.referred, ~eyes.ill, weights)


def _referable_auc(eyes: Screened, weights: Weights) -> Floats:
    return auc(eyes.ill, referable_probability(eyes.probabilities), weights)


def _calibration_error(eyes: Screened, weights: Weights) -> Floats:
    confidence = eyes.probabilities.max(axis=1)
    right = eyes.probabilities.argmax(axis=1) == eyes.labels
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int) == np.arange(_BINS)[:, None]
    return np.abs((bins * (confidence - right)) @ weights).sum(axis=0) / weights.sum(axis=0)


def _log_loss(eyes: Screened, weights: Weights) -> Floats:
    true = np.take_along_axis(eyes.probabilities, eyes.labels[:, None], axis=1)[:, 0]
    return -np.log(true.clip(min=_LEAST_PROBABILITY)) @ weights / weights.sum(axis=0)


def _brier(eyes: Screened, weights: Weights) -> Floats:
    errors = eyes.probabilities - np.eye(eyes.probabilities.shape[1])[eyes.labels]
    return np.square(errors).sum(axis=1) @ weights / weights.sum(axis=0)


def _accuracy_with_review(percent: int, eyes: Screened, weights: Weights) -> Floats:
    rank = eyes.probabilities.max(axis=1).argsort(kind="stable").argsort()
    return _mean(eyes.grades == eyes.labels, rank >= percent * len(rank) // 100, weights)


SCREENING_METRICS = {
    "referable_sensitivity": Metric(("Referable", "Sens."), _sensitivity),
    "referable_specificity": Metric(("Referable", "Spe."), _specificity),
    "referable_auc": Metric(("Referable", "AUC"), _referable_auc),
    # Chance alone gives a calibrated model some points of it, and a vaguer model more.
    "calibration_error": Metric(
        ("", "ECE"), _calibration_error, lower_is_better=True, tested=False
    ),
    "log_loss": Metric(("", "Log loss"), _log_loss, lower_is_better=True, most=math.inf),
    "brier": Metric(("", "Brier"), _brier, lower_is_better=True, most=2),
    **{
        f"accuracy_review{percent}": Metric(
            ("Acc. with review of", f"{percent}%"), partial(_accuracy_with_review, percent)
        )
        for percent in REVIEW_PERCENTAGES
    },
}
LOWER_IS_BETTER = tuple(name for name, it in SCREENING_METRICS.items() if it.lower_is_better)
UNTESTED = tuple(name for name, metric in SCREENING_METRICS.items() if not metric.tested)


def screening_scores(
    eyes: Screened, weights: Weights, names: Iterable[str] = SCREENING_METRICS
) -> dict[str, Floats]:
    """Those of `names` that are in the table, in each resample."""
    known = (name for name in names if name in SCREENING_METRICS)
    return {name: SCREENING_METRICS[name].formula(eyes, weights) for name in known}


def screening_values(eyes: Screened) -> dict[str, float | None]:
    """Of the eyes as they are. Later digits would depend on the machine."""
    if not len(eyes.labels):
        return dict.fromkeys(SCREENING_METRICS)
    once = np.ones((len(eyes.labels), 1), np.float32)
    return {
        name: None if math.isnan(value[0]) else round(float(value[0]), 10)
        for name, value in screening_scores(eyes, once).items()
    }
