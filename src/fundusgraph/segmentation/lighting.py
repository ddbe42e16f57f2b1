"""Taking the camera out of a picture: each pixel as its contrast with the retina around it."""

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
    """The field, less the rim where it fades into the surround."""
    brightness = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    typical = float(np.percentile(brightness[::4, ::4], 70))
    rim = 2 * max(1, round(len(pixels) / 256)) + 1
    lit = (brightness > max(4, 0.12 * typical)).astype(np.uint8)
    return np.asarray(cv2.erode(lit, np.ones((rim, rim), np.uint8)) > 0)


def even_lighting(pixels: Pixels) -> Pixels:
    """Exposure, white balance and vignetting cancel, and so does the outline of the field."""
    lit = lit_area(pixels).astype(np.float32)[..., None]
    values = pixels.astype(np.float32)
    weighted = np.concatenate([values * lit, lit], axis=2)
    coarse = cv2.resize(weighted, (_COARSE_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    smooth = np.asarray(cv2.GaussianBlur(coarse, (0, 0), _SIGMA * _COARSE_SIZE), dtype=np.float32)
    around = cv2.resize(smooth[..., :3] / smooth[..., 3:].clip(min=1e-6), pixels.shape[1::-1])
    contrast = lit * (values - around) / (around + _PEDESTAL)
    return np.asarray(np.rint(NEUTRAL + _GAIN * contrast).clip(0, 255), dtype=np.uint8)
