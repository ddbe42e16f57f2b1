"""Graham's (2015) subtraction of the local mean colour, as SMVDR prepares its input."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.images import Pixels

_GAIN, _GREY = 4, 128
# Of the picture's side.
_SIGMA = 15 / 1280


def enhance(pixels: Pixels) -> Pixels:
    """4 I - 4 Gauss(I) + 128 within the field, and black outside it.

    The Gaussian averages over the field alone. With the surround in it, the rim would turn white.
    """
    inside = _field(pixels)[..., None]
    values = pixels * inside
    sigma = _SIGMA * len(pixels)
    total, weight = (cv2.GaussianBlur(x, (0, 0), sigma) for x in (values, inside[..., 0]))
    mean = total / np.maximum(weight[..., None], 1e-6)
    enhanced = inside * (_GAIN * (values - mean) + _GREY)
    return np.asarray(np.rint(enhanced).clip(0, 255), dtype=np.uint8)


def _field(pixels: Pixels) -> NDArray[np.float32]:
    """1 within the convex hull of what is lit, which keeps shadows and dark haemorrhages."""
    brightness = pixels.max(axis=2)
    lit = (brightness > max(4, 0.12 * float(np.percentile(brightness, 70)))).astype(np.uint8)
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = np.zeros_like(lit)
    if outlines:
        cv2.fillConvexPoly(hull, cv2.convexHull(max(outlines, key=cv2.contourArea)), (1,))
    # The outermost pixels are part surround.
    side = 2 * max(1, round(len(pixels) / 256)) + 1
    return np.asarray(cv2.erode(hull, np.ones((side, side), np.uint8)), dtype=np.float32)
