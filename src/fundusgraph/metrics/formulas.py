"""The metrics' formulas. Each has a last axis of resamples, so it gives a score and its bootstrap.

NaN stands for an undefined value.
"""

import numpy as np
from numpy.typing import NDArray

from fundusgraph.metrics.calibration import Floats


def confusion_scores(confusion: Floats) -> dict[str, Floats]:
    """From (true grade, predicted grade, resamples)."""
    hits, true, called = np.diagonal(confusion).T, confusion.sum(axis=1), confusion.sum(axis=0)
    total = true.sum(axis=0)
    by_grade = {
        "precision": _ratio(hits, called),
        "sensitivity": _ratio(hits, true),
        "specificity": _ratio(total - true - called + hits, total - true),
        "f1": _ratio(2 * hits, true + called),
    }
    distance = np.abs(np.subtract.outer(np.arange(len(hits)), np.arange(len(hits))))

    def kappa(cost: NDArray[np.int64]) -> Floats:
        by_chance = np.einsum("ij,ir,jr->r", cost, true, called)
        return 1 - _ratio(np.einsum("ij,ijr->r", cost, confusion) * total, by_chance)

    return {
        "accuracy": _ratio(hits.sum(axis=0), total),
        "kappa": kappa(distance.clip(max=1)),
        "qwk": kappa(distance**2),
        # A grade that occurs and is never predicted earns no precision. Leaving it out of the
        # weighted mean would reward a model for ignoring the hard grades.
        "precision_weighted": grade_mean(np.nan_to_num(by_grade["precision"]), true),
        **{f"{name}_weighted": grade_mean(by_grade[name], true) for name in ("f1", "specificity")},
        **{f"{name}_macro": grade_mean(by_grade[name]) for name in ("f1", "specificity")},
        **{f"{name}_{g}": it for name, each in by_grade.items() for g, it in enumerate(each)},
    }


def auc_scores(
    labels: NDArray[np.int64], probabilities: NDArray[np.floating], weights: NDArray[np.float32]
) -> dict[str, Floats]:
    """`weights` is (eyes, resamples). Importing scikit-learn would take longer than a table."""
    aucs = [auc(labels == g, it, weights) for g, it in enumerate(probabilities.T)]
    return {
        "auc_macro": grade_mean(np.array(aucs)),
        **{f"auc_{g}": it for g, it in enumerate(aucs)},
    }


def auc(
    positive: NDArray[np.bool_], chance: NDArray[np.floating], weights: NDArray[np.float32]
) -> Floats:
    """The weighted share of pairs in the right order, with a tie counting as half."""
    others = np.flatnonzero(~positive)[np.argsort(chance[~positive], kind="stable")]
    below = np.zeros((len(others) + 1, weights.shape[1]), np.float32)
    np.cumsum(weights[others], axis=0, out=below[1:])
    first, last = (
        np.searchsorted(chance[others], chance[positive], side) for side in ("left", "right")
    )
    own = weights[positive]
    wins = np.einsum("er,er->r", own, below[first] + below[last], dtype=np.float64) / 2
    return _ratio(wins, own.sum(axis=0, dtype=np.float64) * below[-1])


def _ratio(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)


def grade_mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """Over the grades whose value is defined."""
    return _ratio(np.nansum(values * weights, axis=0), (np.isfinite(values) * weights).sum(axis=0))
