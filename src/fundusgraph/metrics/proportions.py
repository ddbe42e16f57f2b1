"""Exact confidence intervals for a proportion of eyes, of which several may be one patient's."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

from fundusgraph.metrics.intervals import LEVEL

# With fewer patients of the rarer outcome, the correlation within patients cannot be estimated.
_LEAST_OF_EACH_OUTCOME = 5


class Proportion(TypedDict):
    """`count` of `total`, and its 95% interval. Without a total, the last two are None."""

    count: int
    total: int
    value: float | None
    interval: tuple[float, float] | None


def proportion(hits: ArrayLike, patients: ArrayLike) -> Proportion:
    """The share of eyes that are hits, with a Clopper-Pearson interval that respects patients.

    The interval is taken at the effective sample size, which is the number of eyes divided by the
    design effect and adjusted for its degrees of freedom, after Korn and Graubard. With one eye for
    each patient, it is the usual exact interval. Unlike a bootstrap's, it has a width at 0% and at
    100%.

    Args:
        hits: For each eye, whether it counts.
        patients: For each eye, a number or a name for its patient.

    Example:
        >>> round(proportion([True] * 20, range(20))["interval"][0], 3)
        0.832
    """
    flags = np.asarray(hits, bool)
    count, total = int(flags.sum()), len(flags)
    if not total:
        return Proportion(count=0, total=0, value=None, interval=None)
    share, size = count / total, _effective_size(flags, patients)
    yes, no = share * size, (1 - share) * size
    low = float(betaincinv(yes, no + 1, LEVEL / 2)) if yes else 0.0
    high = float(betaincinv(yes + 1, no, 1 - LEVEL / 2)) if no else 1.0
    return Proportion(count=count, total=total, value=share, interval=(low, high))


def _effective_size(hits: ArrayLike, patients: ArrayLike) -> float:
    """The number of independent eyes that would give the share the same variance.

    It lies between the number of eyes, and the size if each patient's eyes always agreed.
    """
    numbers = np.unique(patients, return_inverse=True)[1]
    eyes, found = np.bincount(numbers), np.bincount(numbers, np.asarray(hits))
    total, count = int(eyes.sum()), len(eyes)
    smallest = total**2 / float(np.square(eyes).sum())
    if min((found > 0).sum(), (found < eyes).sum()) < _LEAST_OF_EACH_OUTCOME:
        return smallest
    share = found.sum() / total
    variance = np.square(found - share * eyes).sum() / total**2 * count / (count - 1)
    # The variance is estimated from the patients, who give fewer degrees of freedom than the eyes.
    variance *= (stdtrit(count - 1, LEVEL / 2) / stdtrit(total - 1, LEVEL / 2)) ** 2
    independent = share * (1 - share) / total
    return max(smallest, float(total * independent / max(variance, independent)))
