"""Confidence intervals and significance tests. docs/statistics.md gives the reasoning."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtr, stdtrit

from fundusgraph.metrics.bootstrap import resample
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.predictions import Predictions

LEVEL = 0.05
POWER = 0.8
PERMUTATIONS = 999
# With fewer, resamples are too alike to stand for another sample of patients.
LEAST_PATIENTS = 10
_LEAST_DEFINED = 0.9
# Draws are float32, so a smaller variance is rounding.
_NO_VARIANCE = 1e-13
# Five splits give at least 4 degrees of freedom. With fewer, Student's t soars (to 12.7 at 1), and
# an interval that is wider than this says only that there are too few splits.
_LEAST_FREEDOM = 4
WIDEST_FROM_FEW_SPLITS = 0.5

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A score or a difference, its standard error and that error's degrees of freedom."""

    value: float
    error: float
    freedom: float

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(stdtrit(self.freedom, 1 - LEVEL / 2)) * self.error

    @property
    def p(self) -> float:
        """The two-sided p-value against a true value of 0."""
        return self.p_against(0)

    def p_against(self, value: float) -> float:
        """The two-sided p-value against this true value."""
        return 2 * float(stdtr(self.freedom, -abs(self.value - value) / self.error))

    @property
    def detectable(self) -> float:
        """The smallest true value whose interval would exclude 0 with a chance of `POWER`."""
        return self.margin + float(stdtrit(self.freedom, POWER)) * self.error

    @property
    def interval(self) -> Interval:
        """The symmetric 95% interval, from Student's t."""
        return self.value - self.margin, self.value + self.margin

    def if_meaningful(self, interval: Interval) -> Interval | None:
        """The interval, or None if it is too wide to mean anything for lack of splits."""
        few_splits = round(self.freedom) < _LEAST_FREEDOM
        wide = interval[1] - interval[0] > WIDEST_FROM_FEW_SPLITS
        return None if few_splits and wide else interval

    def interval_within(self, least: float, most: float = 1) -> Interval | None:
        """The 95% interval within a metric's limits.

        It is taken on the logit scale, or on the log scale if `most` is infinite. It is None if the
        value lies on a limit, or if it would mean nothing for lack of splits.
        """
        if math.isinf(most):
            if (excess := self.value - least) <= 0:
                return None
            low, high = least + excess * np.exp(np.array([-1, 1]) * self.margin / excess)
            return self.if_meaningful((float(low), float(high)))
        width = most - least
        share = (self.value - least) / width
        if not 0 < share < 1:
            return None
        margin = self.margin / width / (share * (1 - share))
        low, high = least + width * expit(logit(share) + np.array([-margin, margin]))
        return self.if_meaningful((float(low), float(high)))


def estimate(
    values: Sequence[float], draws: NDArray[np.float32], patients: int, overlap: float = 0.0
) -> Estimate | None:
    """Estimate the mean of J splits' values, given their (J, resamples) bootstrap draws.

    Returns None if there are too few patients, too many undefined draws, or no variance. The error
    follows Obuchowski and Rockette's analysis of several readers, with a run for a reader:

        error^2 = max(s^2, V - C) / J + C

    s^2 is the variance between the splits' values, and V a split's variance over resamples. C is
    the part of V that the splits share, which no number of splits averages away: their covariance
    over resamples, and at least `overlap` * V, where `overlap` is the share of patients that two
    test sets have in common unseen. The degrees of freedom are Satterthwaite's.
    """
    defined = np.isfinite(draws).all(axis=0)
    if patients < LEAST_PATIENTS or defined.mean() < _LEAST_DEFINED:
        return None
    splits = len(values)
    covariance = np.atleast_2d(np.cov(draws[:, defined], dtype=np.float64))
    # The bootstrap's variance is too small by this factor, as a sample's uncorrected variance is.
    covariance *= patients / (patients - 1)
    within = shared = float(np.trace(covariance)) / splits
    between = 0.0
    if splits > 1:
        measured = (float(covariance.sum()) / splits - within) / (splits - 1)
        shared = max(measured, overlap * within)
        between = max(float(np.var(values, ddof=1)), within - shared) / splits
    if (variance := between + shared) < _NO_VARIANCE:
        return None
    freedom = variance**2 / (between**2 / max(splits - 1, 1) + shared**2 / (patients - 1))
    return Estimate(float(np.mean(values)), math.sqrt(variance), freedom)


def estimate_out_of_fold(
    value: float, draws: NDArray[np.float32], without_each_fold: NDArray[np.float64], patients: int
) -> Estimate | None:
    """Estimate a score pooled over K folds, given its draws and its values without each fold.

    Resampling patients holds the K models fixed, and so misses that some runs train better than
    others. The jackknife over folds sees both, but has only K - 1 degrees of freedom:

        error^2 = (K - 1) / K * sum((value without fold k - their mean)^2)

    The larger error is taken, with its degrees of freedom. Blending the two as Satterthwaite does
    finds up to 9% of false differences at the 5% level.
    """
    sampled, folds = estimate([value], draws[None], patients), len(without_each_fold)
    if sampled is None or folds < 2:
        return sampled
    if not np.isfinite(without_each_fold).all():
        return None
    error = math.sqrt((folds - 1) * float(np.var(without_each_fold)))
    return Estimate(value, error, folds - 1) if error > sampled.error else sampled


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """Adjust p-values by Holm's method, which bounds the chance of any false positive."""
    adjusted, highest = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[name])
        adjusted[name] = min(highest, 1.0)
    return adjusted


def intervals(test: Predictions, metrics: Sequence[str]) -> dict[str, Interval | None]:
    """Each metric's 95% bootstrap interval on one test set, or None if too little is known."""
    found: dict[str, Interval | None] = dict.fromkeys(metrics)
    for metric, draws in resample([test], metrics)[0].items() if test.ids else ():
        value, patients = test.value(metric), test.sample_size(metric)
        if value is not None and (known := estimate([value], draws[None], patients)):
            found[metric] = known.interval_within(*METRICS[metric].limits)
    return found


@dataclass(frozen=True)
class PermutationResult:
    """A macro AUC, and the share `p` of the labels' permutations whose AUC is as high."""

    auc: float
    p: float


def permutation_test(splits: Sequence[Predictions]) -> PermutationResult | None:
    """Test whether the macro AUC beats chance. None if the test set has only one grade.

    The AUC sees a faint signal that never changes the most probable grade. The splits must share
    their test set, and are averaged.
    """
    # Slow to import, and few tables need it.
    from scipy.stats import rankdata

    labels = splits[0].labels
    grades, counts = np.unique(labels, return_counts=True)
    if len(grades) < 2:
        return None
    # A grade's AUC is linear in the ranks of the eyes that have it: the Mann-Whitney statistic.
    ranks = np.mean([rankdata(split.probabilities, axis=0) for split in splits], axis=0)
    pairs, eyes = counts * (len(labels) - counts), np.arange(len(labels))
    rng = np.random.default_rng(0)
    aucs = []
    for order in (labels, *(rng.permutation(labels) for _ in range(PERMUTATIONS))):
        sums = np.bincount(order, ranks[eyes, order])[grades]
        aucs.append(float(np.mean((sums - counts * (counts + 1) / 2) / pairs)))
    return PermutationResult(aucs[0], float(np.mean(np.array(aucs) >= aucs[0] - 1e-12)))
