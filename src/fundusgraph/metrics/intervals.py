"""Scores with their intervals, for one set of predictions."""

from collections.abc import Sequence

import numpy as np

from fundusgraph.metrics.bootstrap import resample
from fundusgraph.metrics.calibration import first_referable
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.metrics.screening import SCREENING_METRICS
from fundusgraph.metrics.uncertainty import Interval, estimate


def intervals(test: Predictions, metrics: Sequence[str]) -> dict[str, Interval | None]:
    """95% intervals over resampled patients."""
    found: dict[str, Interval | None] = dict.fromkeys(metrics)
    for metric, draws in resample([test], metrics)[0].items() if test.ids else ():
        if (value := test.value(metric)) is not None:
            own = estimate([value], draws[None], patients_behind(test, metric))
            found[metric] = own.interval_within(*bounds(metric)) if own else None
    return found


def bounds(metric: str) -> tuple[float, float]:
    """The least and the greatest value that it can take."""
    if metric in SCREENING_METRICS:
        return 0, SCREENING_METRICS[metric].most
    return -1 if metric.startswith(("kappa", "qwk")) else 0, 1


def patients_behind(test: Predictions, metric: str) -> int:
    """A grade's own score rests on the patients who have that grade, or are given it."""
    name, _, grade = metric.rpartition("_")
    if name == "referable" and grade != "auc":
        ill = test.labels >= first_referable(test.probabilities.shape[1])
        counted = ill == (grade == "sensitivity")
    elif grade.isdigit():
        grades = test.grades if name == "precision" else test.labels
        counted = (grades == int(grade)) != (name == "specificity")
    else:
        return len(set(test.patients))
    return len({test.patients[eye] for eye in np.flatnonzero(counted).tolist()})
