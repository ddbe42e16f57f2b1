"""Two ways to remove a camera's lighting from a picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.images import Pixels

_GAIN, _GREY = 4, 128
# A fraction of the picture's side.
_SIGMA = 15 / 1280

# What plain retina becomes, and how far a contrast of 1 moves each channel. Blue is mostly noise.
_RETINA = np.array([160, 112, 72], np.float32)
_RANGE = np.array([150, 130, 60], np.float32)
_WIDE_SIGMA, _COARSE_SIZE = 0.04, 64
# In grey levels. It keeps the noise of a dark channel from being blown up.
_PEDESTAL = 15
# The mean contrast of green is brought most of the way to this, but no flat picture all the way.
_CONTRAST, _EVENING, _MAX_GAIN = 0.09, 0.8, 6.0
# The darkest lesion stays brighter than the surround.
_DARKEST = 12


def enhance(pixels: Pixels) -> Pixels:
    """Apply Graham's (2015) enhancement, 4 I - 4 Gauss(I) + 128, inside the field of view.

    The Gaussian averages over the field alone. With the surround in it, the rim would turn white.
    """
    inside = _field(pixels)[..., None]
    values = pixels * inside
    sigma = _SIGMA * len(pixels)
    total, weight = (cv2.GaussianBlur(x, (0, 0), sigma) for x in (values, inside[..., 0]))
    mean = total / np.maximum(weight[..., None], 1e-6)
    enhanced = inside * (_GAIN * (values - mean) + _GREY)
    return np.asarray(np.rint(enhanced).clip(0, 255), dtype=np.uint8)


def normalise(pixels: Pixels) -> Pixels:
    """Bring a retina to a standard colour and contrast, with black outside the field of view.

    Each pixel is divided by the mean around it, so exposure, white balance and vignetting cancel.
    """
    inside = _field(pixels)
    if not inside.any():
        return np.zeros_like(pixels)

    def smoothed(plane: NDArray[np.float32]) -> NDArray[np.float32]:
        coarse = cv2.resize(plane, (_COARSE_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.GaussianBlur(coarse, (0, 0), _WIDE_SIGMA * _COARSE_SIZE), np.float32)

    weight, contrasts = smoothed(inside).clip(min=1e-6), []
    for plane in cv2.split(pixels):
        around = cv2.resize(smoothed(plane * inside) / weight, pixels.shape[1::-1])
        contrasts.append((plane - around) / (around + _PEDESTAL))
    typical = max(float(np.abs(contrasts[1][inside > 0]).mean()), 1e-6)
    gain = min((_CONTRAST / typical) ** _EVENING, _MAX_GAIN)
    planes = [
        (np.rint(level + gain * reach * contrast).clip(_DARKEST, 255) * inside).astype(np.uint8)
        for contrast, level, reach in zip(contrasts, _RETINA, _RANGE, strict=True)
    ]
    return np.asarray(cv2.merge(planes), dtype=np.uint8)


def _field(pixels: Pixels) -> NDArray[np.float32]:
    """Return the field of view as a mask. It is a convex hull, so it keeps dark haemorrhages."""
    brightness = pixels.max(axis=2)
    lit = (brightness > max(4, 0.12 * float(np.percentile(brightness, 70)))).astype(np.uint8)
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = np.zeros_like(lit)
    if outlines:
        cv2.fillConvexPoly(hull, cv2.convexHull(max(outlines, key=cv2.contourArea)), (1,))
    # The outermost pixels are part surround.
    side = 2 * max(1, round(len(pixels) / 256)) + 1
    return np.asarray(cv2.erode(hull, np.ones((side, side), np.uint8)), dtype=np.float32)
