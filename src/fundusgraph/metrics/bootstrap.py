"""Scores on resampled patients, for all resamples at once.

A resample is a count for each patient, so its confusion matrix is a matrix product, and its AUC a
weighted Mann-Whitney statistic over eyes that are sorted only once.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.hashing import short_digest
from fundusgraph.metrics.predictions import BY_VIEWS, Predictions
from fundusgraph.metrics.screening import SCREENING_METRICS, screening_scores

RESAMPLES = 2000
# Resamples times eyes in memory at once.
_BLOCK = 2**21

Floats = NDArray[np.float64]
Draws = dict[str, NDArray[np.float32]]


def patient_numbers(test: Predictions) -> NDArray[np.int64]:
    """Each eye's patient, counted from 0 in order of appearance."""
    numbers = {patient: number for number, patient in enumerate(dict.fromkeys(test.patients))}
    return np.array([numbers[patient] for patient in test.patients], dtype=np.int64)


def cohort_id(test: Predictions) -> str:
    """Equal for two test sets that cannot be told apart by their patients and grades."""
    return short_digest([patient_numbers(test).tolist(), test.labels.tolist()])


def patient_counts(test: Predictions, resamples: int = RESAMPLES) -> Iterator[NDArray[np.float32]]:
    """How often each patient is drawn, in blocks of (patients, some resamples).

    The test set seeds the draw, so every model and split that has it gets the same resamples.
    """
    rng = np.random.default_rng(int(cohort_id(test), 16))
    patients, step = len(set(test.patients)), max(1, _BLOCK // len(test.ids))
    for start in range(0, resamples, step):
        draws = (rng.integers(patients, size=patients) for _ in range(start, resamples)[:step])
        yield np.stack([np.bincount(it, minlength=patients) for it in draws], 1, dtype=np.float32)


def resample(
    tests: Sequence[Predictions], metrics: Collection[str], resamples: int = RESAMPLES
) -> list[Draws]:
    """For each of `tests`, which share their eyes, each metric in each resample.

    Metrics are named as in `Predictions.values`. NaN stands for an undefined value.
    """
    patients = patient_numbers(tests[0])
    ranked = any(metric.startswith("auc") for metric in metrics)
    screened = any(metric in SCREENING_METRICS for metric in metrics)
    by_views = any("_views" in metric for metric in metrics)
    draws = [{metric: np.empty(resamples, np.float32) for metric in metrics} for _ in tests]
    done = 0
    for counts in patient_counts(tests[0], resamples):
        weights = counts[patients]
        for test, own in zip(tests, draws, strict=True):
            scores = _confusion_scores(_confusions(test, weights))
            scores.update(_auc_scores(test, weights) if ranked else {})
            scores.update(
                screening_scores(test.labels, *test.screened, weights) if screened else {}
            )
            scores.update(_view_scores(test, weights) if by_views else {})
            for metric, values in own.items():
                known = metric in scores or "_views" not in metric
                values[done : done + counts.shape[1]] = scores[metric] if known else np.nan
        done += counts.shape[1]
    return draws


def _confusions(test: Predictions, weights: NDArray[np.float32]) -> Floats:
    """(true grade, predicted grade, resamples). Sums of whole numbers are exact in any order."""
    grades = test.probabilities.shape[1]
    cells = test.labels * grades + test.probabilities.argmax(axis=1)
    members = (cells == np.arange(grades**2)[:, None]).astype(np.float32)
    return (members @ weights).astype(np.float64).reshape(grades, grades, -1)


def _confusion_scores(confusion: Floats) -> dict[str, Floats]:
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
        "accuracy": hits.sum(axis=0) / total,
        "kappa": kappa(distance.clip(max=1)),
        "qwk": kappa(distance**2),
        "precision_weighted": _mean(np.nan_to_num(by_grade["precision"]), true),
        **{f"{name}_weighted": _mean(by_grade[name], true) for name in ("f1", "specificity")},
        **{f"{name}_macro": _mean(by_grade[name]) for name in ("f1", "specificity")},
        **{f"{name}_{g}": it for name, each in by_grade.items() for g, it in enumerate(each)},
    }


def _view_scores(test: Predictions, weights: NDArray[np.float32]) -> dict[str, Floats]:
    scores = {n: _confusion_scores(_confusions(it, weights)) for n, it in test.with_views.items()}
    return {f"{metric}_views{n}": own[metric] for n, own in scores.items() for metric in BY_VIEWS}


def _auc_scores(test: Predictions, weights: NDArray[np.float32]) -> dict[str, Floats]:
    aucs = [_auc(test.labels == g, it, weights) for g, it in enumerate(test.probabilities.T)]
    return {"auc_macro": _mean(np.array(aucs)), **{f"auc_{g}": it for g, it in enumerate(aucs)}}


def _auc(
    positive: NDArray[np.bool_], chance: NDArray[np.float32], weights: NDArray[np.float32]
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


def _mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """Over the grades whose value is defined."""
    return _ratio(np.nansum(values * weights, axis=0), (np.isfinite(values) * weights).sum(axis=0))
