"""Whether a model's probabilities agree with the labels better than chance allows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fundusgraph.metrics.predictions import Predictions

PERMUTATIONS = 999


@dataclass(frozen=True)
class Evidence:
    """`p` is the share of the labels' orders whose `auc` is as high."""

    auc: float
    p: float


def permutation_test(splits: Sequence[Predictions]) -> Evidence | None:
    """Of the macro AUC, which sees a faint signal that never changes the most probable grade.

    The splits must share their test set, and are averaged. None if it has only one grade.
    """
    # Slow to import, and few tables need it.
    from scipy.stats import rankdata

    labels = splits[0].labels
    grades, counts = np.unique(labels, return_counts=True)
    if len(grades) < 2:
        return None
    # A grade's AUC is linear in the ranks of its own eyes: the Mann-Whitney statistic.
    ranks = np.mean([rankdata(it.probabilities, axis=0) for it in splits], axis=0)
    pairs, eyes = counts * (len(labels) - counts), np.arange(len(labels))
    rng = np.random.default_rng(0)
    aucs = []
    for order in (labels, *(rng.permutation(labels) for _ in range(PERMUTATIONS))):
        sums = np.bincount(order, ranks[eyes, order])[grades]
        aucs.append(float(np.mean((sums - counts * (counts + 1) / 2) / pairs)))
    return Evidence(aucs[0], float(np.mean(np.array(aucs) >= aucs[0] - 1e-12)))
