"""The bootstrap over patients, for all resamples at once.

A resample is a count for each patient, which becomes the weight of each of that patient's eyes.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.hashing import short_digest
from fundusgraph.metrics.predictions import Predictions

RESAMPLES = 2000
# Resamples times eyes in memory at once.
_BLOCK = 2**21

# Each metric's value in each resample.
Draws = dict[str, NDArray[np.float32]]


def patient_numbers(test: Predictions) -> NDArray[np.int64]:
    """Each eye's patient, counted from 0 in order of appearance."""
    numbers = {patient: number for number, patient in enumerate(dict.fromkeys(test.patients))}
    return np.array([numbers[patient] for patient in test.patients], dtype=np.int64)


def cohort_id(test: Predictions) -> str:
    """A hash of a test set's patients and labels. Runs can be paired only if theirs are equal."""
    return short_digest([patient_numbers(test).tolist(), test.labels.tolist()])


def patient_counts(test: Predictions, resamples: int = RESAMPLES) -> Iterator[NDArray[np.float32]]:
    """How often each patient is drawn, in blocks of (patients, some resamples).

    The test set seeds the draw, so every model and split that has it gets the same resamples.
    """
    rng = np.random.default_rng(int(cohort_id(test), 16))
    patients, step = len(set(test.patients)), max(1, _BLOCK // len(test.ids))
    for start in range(0, resamples, step):
        draws = (rng.integers(patients, size=patients) for _ in range(start, resamples)[:step])
        counts = [np.bincount(drawn, minlength=patients) for drawn in draws]
        yield np.stack(counts, axis=1, dtype=np.float32)


def resample(
    tests: Sequence[Predictions], metrics: Collection[str], resamples: int = RESAMPLES
) -> list[Draws]:
    """Bootstrap the metrics for each of `tests`, which must be predictions of the same eyes.

    NaN stands for an undefined value.
    """
    patients = patient_numbers(tests[0])
    draws = [{metric: np.empty(resamples, np.float32) for metric in metrics} for _ in tests]
    done = 0
    for counts in patient_counts(tests[0], resamples):
        weights = counts[patients]
        for test, test_draws in zip(tests, draws, strict=True):
            for metric, values in test.weighted_scores(metrics, weights).items():
                test_draws[metric][done : done + counts.shape[1]] = values
        done += counts.shape[1]
    return draws
