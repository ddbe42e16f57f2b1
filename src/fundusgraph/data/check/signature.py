"""A photograph's signature: what survives resizing and recompression, and tells eyes apart.

All fundi are an orange disc with a bright spot, so the usual perceptual hashes confuse them. The
signature drops colour and shading, and keeps the pattern of the vessels.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.field import WHOLE_FRAME, Field
from fundusgraph.data.images import Pixels
from fundusgraph.data.preparation import cut_out
from fundusgraph.study.recipe import Preparation

WORKING_SIZE = 128
_SIDE = 32
LENGTH = _SIDE**2

# In pixels at the working size: detail finer than the first is noise, coarser than the second is
# shading.
_FINE, _COARSE = 1.2, 3.0
# In grey levels. Below this there is only rounding and JPEG's blocks, which strangers share.
_MIN_DETAIL = 0.25

Plane = NDArray[np.float32]


def sign(photograph: Pixels, field: Field) -> bytes:
    """Compute a photograph's signature, which is `LENGTH` signed bytes.

    They are all zero if the picture has too little detail to be recognised.
    """
    shown = field if field.elliptical else WHOLE_FRAME
    pixels = cut_out(photograph, shown, Preparation(WORKING_SIZE, crop=False)).pixels
    green = pixels[..., 1].astype(np.float32)
    brightness = pixels.max(axis=2)
    # The field's edge is the strongest detail of all, and is the camera's, not the eye's.
    lit = (brightness > max(4, 0.2 * float(np.median(brightness)))).astype(np.uint8)
    inside = cv2.erode(lit, np.ones((7, 7), np.uint8)).astype(np.float32)

    def mean(values: Plane, sigma: float) -> Plane:
        weighted, weight = (cv2.GaussianBlur(x, (0, 0), sigma) for x in (values * inside, inside))
        return np.asarray(weighted / np.maximum(weight, 1e-6), dtype=np.float32)

    detail = (mean(green, _FINE) - mean(green, _COARSE)) * inside
    typical = float(np.median(np.abs(detail[inside > 0]))) if inside.any() else 0.0
    # Saturated, so that the optic disc or a glare counts for no more than a vessel.
    even = np.tanh(detail / (2 * max(typical, _MIN_DETAIL)))
    if (np.abs(detail) > 2 * _MIN_DETAIL).mean() < 0.01:
        return bytes(LENGTH)
    small = cv2.resize(even, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return np.rint(127 * small).astype(np.int8).tobytes()
