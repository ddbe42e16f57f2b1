"""Scores of a grader as a screening test. docs/metrics.md defines them.

Each takes `weights` (eyes, resamples), so that one function gives a score and its bootstrap.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fundusgraph.metrics.calibration import Floats, first_referable

REVIEW_PERCENTAGES = (10, 20, 30, 40, 50)
SCREENING_METRICS = (
    *("referable_sensitivity", "referable_specificity", "calibration_error"),
    *(f"accuracy_review{percent}" for percent in REVIEW_PERCENTAGES),
)
LOWER_IS_BETTER = ("calibration_error",)

_BINS = 10

Flags = NDArray[np.bool_]


def screening_scores(
    labels: NDArray[np.int64],
    probabilities: Floats,
    referred: Flags | None,
    weights: NDArray[np.float32],
) -> dict[str, Floats]:
    """Each of `SCREENING_METRICS` in each resample, with NaN for an undefined value."""
    ill = labels >= first_referable(probabilities.shape[1])
    right, confidence = probabilities.argmax(axis=1) == labels, probabilities.max(axis=1)

    def share(hits: Flags | None, among: Flags) -> Floats:
        total, result = among @ weights, np.full(weights.shape[1], np.nan)
        if hits is not None:
            np.divide((hits & among) @ weights, total, result, where=total > 0, dtype=np.float64)
        return result

    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int) == np.arange(_BINS)[:, None]
    gaps = np.abs((bins * (confidence - right)) @ weights).sum(axis=0)
    rank = confidence.argsort(kind="stable").argsort()
    return {
        "referable_sensitivity": share(referred, ill),
        "referable_specificity": share(None if referred is None else ~referred, ~ill),
        "calibration_error": gaps / weights.sum(axis=0),
        **{
            f"accuracy_review{percent}": share(right, rank >= percent * len(labels) // 100)
            for percent in REVIEW_PERCENTAGES
        },
    }


def screening_values(
    labels: NDArray[np.int64], probabilities: Floats, referred: Flags | None
) -> dict[str, float | None]:
    """Of the eyes as they are. Later digits would depend on the machine."""
    if not len(labels):
        return dict.fromkeys(SCREENING_METRICS)
    once = np.ones((len(labels), 1), np.float32)
    return {
        name: None if math.isnan(value[0]) else round(float(value[0]), 10)
        for name, value in screening_scores(labels, probabilities, referred, once).items()
    }
