"""Illumination correction: each pixel becomes its contrast with the retina around it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.images import Pixels

# Plain retina, and everything outside the field, become this grey.
NEUTRAL = 128

_COARSE_SIZE = 64
# Of the picture's side: wide enough to leave the macula and a large haemorrhage dark.
_SIGMA = 0.08
# In grey levels. It keeps the noise of a dark channel from being blown up.
_PEDESTAL = 30
_GAIN = 170


def lit_area(pixels: Pixels) -> NDArray[np.bool_]:
    """The mask of the camera's field, without the rim where it fades into the surround."""
    brightness = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    typical = float(np.percentile(brightness[::4, ::4], 70))
    rim = 2 * max(1, round(len(pixels) / 256)) + 1
    lit = (brightness > max(4, 0.12 * typical)).astype(np.uint8)
    return np.asarray(cv2.erode(lit, np.ones((rim, rim), np.uint8)) > 0)


def even_lighting(pixels: Pixels) -> Pixels:
    """Cancel a picture's exposure, white balance and vignetting, and the outline of its field."""
    lit = lit_area(pixels).astype(np.float32)
    weight = _smoothed(lit).clip(min=1e-6)
    planes = []
    # Channel by channel and in place, as numpy broadcasts slowly over a short last axis.
    for plane in cv2.split(pixels):
        values = plane * lit
        around = cv2.resize(_smoothed(values) / weight, pixels.shape[1::-1])
        values -= around
        values *= lit
        values /= around + _PEDESTAL
        values *= _GAIN
        values += NEUTRAL
        planes.append(np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8))
    return np.asarray(cv2.merge(planes), dtype=np.uint8)


def _smoothed(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    coarse = cv2.resize(plane, (_COARSE_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(coarse, (0, 0), _SIGMA * _COARSE_SIZE), dtype=np.float32)
