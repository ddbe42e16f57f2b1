"""Scores on resampled patients, for all resamples at once.

A resample is a count for each patient, so its confusion matrix is a matrix product, and its AUC a
weighted Mann-Whitney statistic over eyes that are sorted only once.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.hashing import short_digest
from fundusgraph.metrics.calibration import Floats
from fundusgraph.metrics.formulas import auc_scores, confusion_scores
from fundusgraph.metrics.predictions import BY_VIEWS, Predictions
from fundusgraph.metrics.screening import SCREENING_METRICS, screening_scores

RESAMPLES = 2000
# Resamples times eyes in memory at once.
_BLOCK = 2**21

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
    draws = [{metric: np.empty(resamples, np.float32) for metric in metrics} for _ in tests]
    done = 0
    for counts in patient_counts(tests[0], resamples):
        weights = counts[patients]
        for test, own in zip(tests, draws, strict=True):
            for metric, values in weighted_scores(test, metrics, weights).items():
                own[metric][done : done + counts.shape[1]] = values
        done += counts.shape[1]
    return draws


def weighted_scores(
    test: Predictions, metrics: Collection[str], weights: NDArray[np.float32]
) -> dict[str, Floats]:
    """Each metric for each column of `weights` (eyes, columns), which are whole numbers."""
    scores = confusion_scores(_confusions(test, weights))
    if any(metric.startswith("auc") for metric in metrics):
        scores |= auc_scores(test.labels, test.probabilities, weights)
    if any(metric in SCREENING_METRICS for metric in metrics):
        scores |= screening_scores(test.screened, weights, metrics)
    if by_views := [metric for metric in metrics if "_views" in metric]:
        scores |= dict.fromkeys(by_views, np.full(weights.shape[1], np.nan))
        scores |= _view_scores(test, weights)
    return {metric: scores[metric] for metric in metrics}


def _confusions(test: Predictions, weights: NDArray[np.float32]) -> Floats:
    """(true grade, predicted grade, resamples). Sums of whole numbers are exact in any order."""
    grades = test.probabilities.shape[1]
    cells = test.labels * grades + test.grades
    members = (cells == np.arange(grades**2)[:, None]).astype(np.float32)
    return (members @ weights).astype(np.float64).reshape(grades, grades, -1)


def _view_scores(test: Predictions, weights: NDArray[np.float32]) -> dict[str, Floats]:
    scores = {n: confusion_scores(_confusions(it, weights)) for n, it in test.with_views.items()}
    return {f"{metric}_views{n}": own[metric] for n, own in scores.items() for metric in BY_VIEWS}
