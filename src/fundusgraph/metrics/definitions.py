"""The table of metrics: each one's formula, heading, range and direction.

An entry in `METRICS` is all that tables, listings, intervals and paired tests need. A study can
name the metric once the config schema lists it. docs/statistics.md describes each metric.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fundusgraph.metrics.calibration import SENSITIVITY, Flags, Floats, referable_probability
from fundusgraph.metrics.resamples import Resamples, grade_mean

_CALIBRATION_BINS = 10
# A file of grades alone gives the wrong ones a probability of 0, whose loss would be infinite.
_LEAST_PROBABILITY = 1e-15
# The config schema allows two digits in names such as `f1_4` and `qwk_views2`.
_NUMBERS = range(100)


@dataclass(frozen=True)
class Metric:
    """A metric's formula, and how it is shown and tested.

    Attributes:
        short_heading: Its column's heading.
        formula: Gives its value in each resample, or NaN where it is undefined.
        group: A heading above `short_heading`, which neighbouring columns share.
        limits: Its least and greatest possible value. Intervals stay within them.
        lower_is_better: Whether tables put the lowest score in bold.
        tested: Whether rows are compared on it by paired tests.
        note: Printed under each table that shows it. `{referable}` is the first referable grade.
        rests_on: Selects the eyes whose patients count as its sample size. By default, all do.
        decimals: Its score is rounded to these, as later digits can depend on the machine. None
            suits a formula that only counts eyes.
        grade: The grade that it is about, if it scores one grade against the rest.
        views: The number of views that each eye is left with, if not all of them.

    Example:
        Metric("MAE", lambda eyes: eyes.mean(abs(eyes.predicted - eyes.labels)),
               limits=(0, math.inf), lower_is_better=True)
    """

    short_heading: str
    formula: Callable[[Resamples], Floats]
    group: str = ""
    limits: tuple[float, float] = (0, 1)
    lower_is_better: bool = False
    tested: bool = True
    note: str = ""
    rests_on: Callable[[Resamples], Flags] | None = None
    decimals: int | None = 10
    grade: int | None = None
    views: int | None = None

    @property
    def heading(self) -> str:
        """A heading that stands by itself, such as "Grade 4 Sens."."""
        return f"{self.group} {self.short_heading}".strip()


def _accuracy(eyes: Resamples) -> Floats:
    return eyes.mean(eyes.predicted == eyes.labels)


def _macro(name: str, eyes: Resamples) -> Floats:
    return grade_mean(eyes.by_grade[name])


def _weighted(name: str, eyes: Resamples) -> Floats:
    return grade_mean(eyes.by_grade[name], eyes.support)


def _weighted_precision(eyes: Resamples) -> Floats:
    # A grade that occurs and is never predicted counts as 0. Leaving it out of the mean would
    # reward a model for ignoring the hard grades.
    return grade_mean(np.nan_to_num(eyes.by_grade["precision"]), eyes.support)


def _rightly_screened(referable: bool, eyes: Resamples) -> Floats:
    """The share of referable eyes that are referred, or of the other eyes that are not."""
    if eyes.screened.referred is None:
        return np.full(eyes.weights.shape[1], np.nan)
    return eyes.mean(eyes.screened.referred == referable, eyes.screened.referable == referable)


def _referable_auc(eyes: Resamples) -> Floats:
    return eyes.roc_auc(eyes.screened.referable, referable_probability(eyes.screened.probabilities))


def _calibration_error(eyes: Resamples) -> Floats:
    confidence = eyes.screened.probabilities.max(axis=1)
    gap = confidence - (eyes.screened.probabilities.argmax(axis=1) == eyes.labels)
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    in_bin = bins == np.arange(_CALIBRATION_BINS)[:, None]
    return np.abs((in_bin * gap) @ eyes.weights).sum(axis=0) / eyes.weights.sum(axis=0)


def _log_loss(eyes: Resamples) -> Floats:
    true = np.take_along_axis(eyes.screened.probabilities, eyes.labels[:, None], axis=1)[:, 0]
    return eyes.mean(-np.log(true.clip(min=_LEAST_PROBABILITY)))


def _brier(eyes: Resamples) -> Floats:
    probabilities = eyes.screened.probabilities
    errors = probabilities - np.eye(probabilities.shape[1])[eyes.labels]
    return eyes.mean(np.square(errors).sum(axis=1))


def _accuracy_with_review(percent: int, eyes: Resamples) -> Floats:
    """The accuracy on the eyes that remain when the least confident `percent` are set aside."""
    rank = eyes.screened.probabilities.max(axis=1).argsort(kind="stable").argsort()
    return eyes.mean(eyes.predicted == eyes.labels, rank >= percent * len(rank) // 100)


def _of_grade(name: str, short_heading: str, grade: int) -> Metric:
    """A metric of one grade against the rest, such as `sensitivity_4`."""

    def formula(eyes: Resamples) -> Floats:
        return (eyes.auc_by_grade if name == "auc" else eyes.by_grade[name])[grade]

    def rests_on(eyes: Resamples) -> Flags:
        grades = eyes.predicted if name == "precision" else eyes.labels
        return grades != grade if name == "specificity" else grades == grade

    group = f"Grade {grade}"
    return Metric(short_heading, formula, group, rests_on=rests_on, decimals=None, grade=grade)


def _from_views(metric: Metric, views: int) -> Metric:
    """A metric of eyes that are left with only so many views, such as `qwk_views1`."""
    return replace(
        metric,
        short_heading=f"{views} view" + "s" * (views > 1),
        group=f"{metric.heading} from",
        note="With fewer views, each eye keeps a random choice of its own.",
        views=views,
    )


_REFERRAL_NOTE = (
    "Referable is grade {referable} or worse, at a threshold that validation data fixes for a "
    f"sensitivity of {SENSITIVITY:.0%}."
)
GRADE_METRICS = {
    "precision": "Pre.",
    "sensitivity": "Sens.",
    "specificity": "Spe.",
    "f1": "F1",
    "auc": "AUC",
}

# metrics.csv lists the metrics in this order.
METRICS: dict[str, Metric] = {
    "accuracy": Metric("Acc.", _accuracy, decimals=None),
    "kappa": Metric(
        "Kappa", partial(Resamples.kappa, quadratic=False), limits=(-1, 1), decimals=None
    ),
    "qwk": Metric("QWK", partial(Resamples.kappa, quadratic=True), limits=(-1, 1), decimals=None),
    "precision_weighted": Metric("Pre.", _weighted_precision, decimals=None),
    "f1_weighted": Metric("F1", partial(_weighted, "f1"), decimals=None),
    "f1_macro": Metric("Macro F1", partial(_macro, "f1"), decimals=None),
    "specificity_weighted": Metric("Spe.", partial(_weighted, "specificity"), decimals=None),
    "specificity_macro": Metric("Macro Spe.", partial(_macro, "specificity"), decimals=None),
    "auc_macro": Metric("AUC", lambda eyes: grade_mean(eyes.auc_by_grade), decimals=None),
    **{
        f"{name}_{grade}": _of_grade(name, short_heading, grade)
        for name, short_heading in GRADE_METRICS.items()
        for grade in _NUMBERS
    },
    "referable_sensitivity": Metric(
        "Sens.",
        partial(_rightly_screened, True),
        group="Referable",
        note=_REFERRAL_NOTE,
        rests_on=lambda eyes: eyes.screened.referable,
    ),
    "referable_specificity": Metric(
        "Spe.",
        partial(_rightly_screened, False),
        group="Referable",
        note=_REFERRAL_NOTE,
        rests_on=lambda eyes: ~eyes.screened.referable,
    ),
    "referable_auc": Metric(
        "AUC",
        _referable_auc,
        group="Referable",
        note="The referable AUC ranks eyes by their probability of being referable.",
    ),
    "calibration_error": Metric(
        "ECE",
        _calibration_error,
        lower_is_better=True,
        tested=False,
        note=(
            "ECE is the expected calibration error, at a temperature from validation data. "
            "Lower is better. Chance alone gives it some points, so it is not tested."
        ),
    ),
    "log_loss": Metric(
        "Log loss",
        _log_loss,
        limits=(0, math.inf),
        lower_is_better=True,
        note="The log loss is that of calibrated probabilities. Lower is better.",
    ),
    "brier": Metric(
        "Brier",
        _brier,
        limits=(0, 2),
        lower_is_better=True,
        note="The Brier score sums the squared errors over the grades. Lower is better.",
    ),
    **{
        f"accuracy_review{percent}": Metric(
            f"{percent}%",
            partial(_accuracy_with_review, percent),
            group="Acc. with review of",
            note="With review, the least confident eyes are set aside, and the rest are scored.",
        )
        for percent in (10, 20, 30, 40, 50)
    },
}
METRICS |= {
    f"{name}_views{views}": _from_views(METRICS[name], views)
    for name in ("accuracy", "qwk")
    for views in _NUMBERS[1:]
}
