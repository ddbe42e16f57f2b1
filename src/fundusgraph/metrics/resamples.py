"""The input of every metric's formula: test eyes, weighted once for each resample.

The last axis of each result runs over the resamples, so one formula gives a score, its bootstrap
and its jackknife. NaN stands for an undefined value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fundusgraph.metrics.calibration import Flags, Floats, Screened

Weights = NDArray[np.float32]


@dataclass(frozen=True)
class Resamples:
    """A test set's predictions, and how many times each resample counts each eye.

    Attributes:
        labels: (eyes,), the true grades.
        predicted: (eyes,), the predicted grades.
        raw_probabilities: (eyes, grades), before calibration. NaN if only grades are known.
        weights: (eyes, resamples), whole numbers. A single column of ones gives the plain score.
        screen: Computes `screened`, which needs a calibration that most metrics do without.
    """

    labels: NDArray[np.int64]
    predicted: NDArray[np.int64]
    raw_probabilities: NDArray[np.floating]
    weights: Weights
    screen: Callable[[], Screened]

    @cached_property
    def screened(self) -> Screened:
        """The eyes' calibrated probabilities and referrals."""
        return self.screen()

    def mean(self, values: NDArray[np.generic], among: Flags | bool = True) -> Floats:
        """The mean of a value for each eye, over the eyes that `among` selects."""
        selected = np.broadcast_to(among, self.labels.shape)
        return _ratio(np.where(selected, values, 0) @ self.weights, selected @ self.weights)

    def roc_auc(self, positive: Flags, risk: NDArray[np.floating]) -> Floats:
        """The area under the ROC curve of `risk`, as a weighted Mann-Whitney statistic.

        A tie counts as half. The eyes are sorted only once, for all the resamples.
        """
        negatives = np.flatnonzero(~positive)[np.argsort(risk[~positive], kind="stable")]
        below = np.zeros((len(negatives) + 1, self.weights.shape[1]), np.float32)
        np.cumsum(self.weights[negatives], axis=0, out=below[1:])
        first, last = (
            np.searchsorted(risk[negatives], risk[positive], side) for side in ("left", "right")
        )
        positives = self.weights[positive]
        wins = np.einsum("er,er->r", positives, below[first] + below[last], dtype=np.float64) / 2
        return _ratio(wins, positives.sum(axis=0, dtype=np.float64) * below[-1])

    def kappa(self, quadratic: bool) -> Floats:
        """Cohen's kappa, with quadratic weights or with none."""
        grades = np.arange(len(self.confusion))
        distance = np.abs(grades[:, None] - grades)
        cost = distance**2 if quadratic else distance.clip(max=1)
        by_chance = np.einsum("ij,ir,jr->r", cost, self.support, self.confusion.sum(axis=0))
        observed = np.einsum("ij,ijr->r", cost, self.confusion) * self.support.sum(axis=0)
        return 1 - _ratio(observed, by_chance)

    @cached_property
    def confusion(self) -> Floats:
        """The confusion matrices, as (true grade, predicted grade, resamples)."""
        grades = self.raw_probabilities.shape[1]
        cells = self.labels * grades + self.predicted
        counts = np.zeros((grades**2, self.weights.shape[1]))
        for cell in np.unique(cells):
            counts[cell] = self.weights[cells == cell].sum(axis=0, dtype=np.float64)
        return counts.reshape(grades, grades, -1)

    @cached_property
    def support(self) -> Floats:
        """The number of eyes that truly have each grade, as (grades, resamples)."""
        return self.confusion.sum(axis=1)

    @cached_property
    def by_grade(self) -> dict[str, Floats]:
        """One-against-the-rest `precision`, `sensitivity`, `specificity` and `f1`.

        Each is (grades, resamples).
        """
        hits, true, called = np.diagonal(self.confusion).T, self.support, self.confusion.sum(axis=0)
        total = true.sum(axis=0)
        return {
            "precision": _ratio(hits, called),
            "sensitivity": _ratio(hits, true),
            "specificity": _ratio(total - true - called + hits, total - true),
            "f1": _ratio(2 * hits, true + called),
        }

    @cached_property
    def auc_by_grade(self) -> Floats:
        """The one-against-the-rest AUC of the raw probabilities, as (grades, resamples)."""
        if np.isnan(self.raw_probabilities).any():
            return np.full(self.support.shape, np.nan)
        columns = enumerate(self.raw_probabilities.T)
        return np.array([self.roc_auc(self.labels == grade, risk) for grade, risk in columns])


def grade_mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """The weighted mean of (grades, resamples) over the grades whose value is defined."""
    return _ratio(np.nansum(values * weights, axis=0), (np.isfinite(values) * weights).sum(axis=0))


def _ratio(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, np.full(part.shape, np.nan), where=whole > 0, dtype=np.float64)
