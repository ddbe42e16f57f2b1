"""Metrics of segmentation masks."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

_BINS = 2**16


class PooledPrecisionRecall:
    """The area under the precision-recall curve, over the pixels of many photographs.

    Pixels are counted by their probability, to 16 bits, so that memory does not grow with them.
    """

    def __init__(self) -> None:
        self._all, self._true = np.zeros((2, _BINS), np.int64)

    def add(self, probabilities: NDArray[np.float32], truth: Mask) -> None:
        """Count the pixels of one photograph."""
        bins = (probabilities * np.float32(_BINS - 1)).astype(np.uint16)
        self._all += np.bincount(bins.ravel(), minlength=_BINS)
        self._true += np.bincount(bins[truth], minlength=_BINS)

    @property
    def area(self) -> float | None:
        """The average precision, without interpolation. None if no pixel is positive."""
        if not self._true.any():
            return None
        true = self._true[::-1]
        precision = true.cumsum() / self._all[::-1].cumsum().clip(min=1)
        return float(precision @ true / true.sum())


def dice(predicted: Mask, truth: Mask) -> float:
    """The Dice coefficient of two masks, which is 1 if both are empty."""
    total = int(predicted.sum()) + int(truth.sum())
    return 2 * int((predicted & truth).sum()) / total if total else 1.0
