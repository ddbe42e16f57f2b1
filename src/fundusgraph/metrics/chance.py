"""Whether predictions agree with the labels more often than chance allows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fundusgraph.metrics.predictions import Predictions

SHUFFLES = 999


@dataclass(frozen=True)
class Chance:
    """The mean `accuracy` under shuffled labels, and the `p` of the true one among those."""

    accuracy: float
    p: float


def permutation_test(splits: Sequence[Predictions]) -> Chance:
    """Of the mean accuracy over the splits, one-sided.

    Splits that share a test set are no independent evidence, so all take the same shuffles.
    """
    scores = np.zeros(SHUFFLES + 1)
    for split in splits:
        rng, predicted = np.random.default_rng(0), split.probabilities.argmax(axis=1)
        labels = [split.labels, *(rng.permutation(split.labels) for _ in range(SHUFFLES))]
        scores += (np.array(labels) == predicted).mean(axis=1) / len(splits)
    return Chance(float(scores[1:].mean()), float((scores >= scores[0] - 1e-12).mean()))
