"""Detecting domain shift: photographs that look unlike a model's training photographs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.images import Pixels

SIZE = 128

# What a lower and a higher value of each trait looks like.
_WORDS = (
    ("darker", "brighter"),
    ("redder", "yellower"),
    ("less blue", "bluer"),
    ("lower in contrast", "higher in contrast"),
    ("more evenly lit", "less evenly lit"),
    ("cut more by the frame", "cut less by the frame"),
)
# Less than this is no difference in any trait, however alike the training photographs are.
_MIN_SPREAD = 0.03
_USUAL_SHARE, _FEWEST = 0.9, 5

Traits = tuple[float, ...]


def traits_of(cropped: Pixels) -> Traits:
    """Measure a cropped picture's brightness, two colour ratios, contrast, evenness and extent."""
    small = cv2.resize(cropped, (SIZE, SIZE), interpolation=cv2.INTER_AREA).astype(np.float32)
    lit = cv2.erode((small.max(axis=2) > 8).astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    inside = lit if lit.any() else ~lit
    red, green, blue = np.log(np.median(small[inside], axis=0) + 10)
    level = np.log(small[..., 1] + 10)
    contrast = np.abs(level - cv2.medianBlur(level, 5))[inside].mean()
    low, high = np.percentile(level[inside], [10, 90])
    found = (red, green - red, blue - green, np.log(contrast + 1e-3), high - low, lit.mean())
    return tuple(map(float, found))


@dataclass(frozen=True)
class Appearance:
    """A Gaussian model of the training photographs' traits.

    Nine in ten of them lie within the Mahalanobis distance `limit` of `mean`.
    """

    mean: Sequence[float]
    covariance: Sequence[Sequence[float]]
    limit: float

    @classmethod
    def fit(cls, photographs: Sequence[Traits]) -> Self:
        """Fit the model to the traits of the training photographs."""
        traits = np.array(photographs)
        covariance = np.cov(traits.T, ddof=0) + _MIN_SPREAD**2 * np.eye(len(_WORDS))
        fitted = cls(traits.mean(axis=0).round(4).tolist(), covariance.round(6).tolist(), 0)
        limit = np.quantile(fitted._distances(traits), _USUAL_SHARE)
        return cls(fitted.mean, fitted.covariance, round(float(limit), 3))

    def shift_warning(self, photographs: Sequence[Traits]) -> str:
        """Return a warning if most of at least five photographs are unusual, or else ""."""
        if len(photographs) < _FEWEST:
            return ""
        traits = np.array(photographs)
        unusual = int((self._distances(traits) > self.limit).sum())
        if 2 * unusual <= len(traits):
            return ""
        apart = (np.median(traits, axis=0) - self.mean) / np.sqrt(np.diag(self.covariance))
        first, second = np.argsort(-np.abs(apart))[:2]
        named = [first, second] if abs(apart[second]) > 1 else [first]
        ways = " and ".join(_WORDS[trait][int(apart[trait] > 0)] for trait in named)
        return (
            f"{unusual:,} of the {len(traits):,} photographs are unlike those that the model has "
            f"learnt from: they are {ways}. Its scores may not hold for them, so check it against "
            "some eyes whose grades you know."
        )

    def _distances(self, traits: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each photograph's Mahalanobis distance from the mean."""
        offsets = traits - self.mean
        return np.sqrt(np.vecdot(offsets, np.linalg.solve(self.covariance, offsets.T).T))
