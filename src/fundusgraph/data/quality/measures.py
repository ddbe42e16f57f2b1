"""Hand-crafted features of light, colour and detail, which are the quality check's input.

They are few and plain, so that what is learnt from two cameras' pictures holds for others, and none
of them tells a diseased or unusual retina from a healthy one.
"""

import math
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.images import Pixels

# Quality is judged at the one of these that is nearest to what a model sees: blur that is finer
# than its pixels takes nothing from it.
SIZES = (64, 128, 256, 512)

_BANDS, _CELLS = 3, 8
_RADIUS = 0.9

Plane = NDArray[np.float32]


def working_size(model_size: int) -> int:
    """Return the one of `SIZES` that is nearest to a model's input size."""
    return min(SIZES, key=lambda size: abs(math.log(size / model_size)))


def measure(cropped: Pixels, size: int) -> Plane:
    """Return a cropped picture's feature vector at `size`. Its length is the same at every size."""
    method = cv2.INTER_AREA if len(cropped) >= 1.5 * size else cv2.INTER_LINEAR
    pixels = np.asarray(cv2.resize(cropped, (size, size), interpolation=method), np.uint8)
    small = cv2.resize(pixels, (SIZES[0],) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    axis = (np.arange(SIZES[0]) + 0.5) / SIZES[0] * 2 - 1
    circle = np.hypot(axis[:, None], axis) < _RADIUS
    # Where the frame cuts the field, preparation has padded it with pure black.
    shown = cv2.erode((small.max(axis=2) > 1).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    inside = circle & shown if (circle & shown).sum() >= 16 else circle
    light = [*_light(small[inside]), *_extent(small.max(axis=2)[circle])]
    return np.array([*light, *_detail(pixels[..., 1].astype(np.float32), inside)], np.float32)


def _light(colours: Plane) -> list[float]:
    """Return percentiles of brightness and saturation, and the shares of overexposed pixels."""
    brightest, green = colours.max(axis=1), colours[:, 1]
    levels = np.log(np.percentile([brightest, green], [5, 25, 50, 75, 95], axis=1) + 4)
    saturation = 1 - (colours.min(axis=1) + 4) / (brightest + 4)
    burnt = [(brightest > 248).mean(), (green > 235).mean()]
    return [*levels.flat, *np.percentile(saturation, [15, 50, 85]), *burnt]


def _extent(brightest: Plane) -> list[float]:
    """Return the shares of the circle that reach 10%, 25% and 50% of its brightest level."""
    best = np.percentile(brightest, 95)
    return [float((brightest > share * best).mean()) for share in (0.1, 0.25, 0.5)]


def _detail(green: Plane, inside: NDArray[np.bool_]) -> list[float]:
    """Return each octave's contrast in its worse and better parts, and how like vessels it is.

    Noise has contrast too. But vessels are dark, and show in the next octave as well.
    """
    bands, level = [], green
    for _ in range(_BANDS + 1):
        coarser = np.asarray(cv2.pyrDown(level), np.float32)
        around = np.asarray(cv2.pyrUp(coarser), np.float32)
        bands.append((level - around) / (around + 8))
        level = coarser
    cells = _shrunk(inside.astype(np.float32), _CELLS)
    found: list[float] = []
    for band, wider in pairwise(bands):
        weight = cv2.resize(inside.astype(np.float32), band.shape, interpolation=cv2.INTER_AREA)
        masked = np.asarray(band * (weight > 0.99), np.float32)
        sizes = np.abs(masked)
        by_cell = (_shrunk(sizes, _CELLS) / cells.clip(min=0.1))[cells >= 0.5 * cells.max()]
        found += np.log(np.percentile(by_cell, [15, 50, 85]) + 1e-4).tolist()
        # Held in, so that a reflection or an exudate counts for no more than a vessel.
        limit = 5 * float(np.median(by_cell)) + 1e-6
        masked = masked.clip(-limit, limit)
        other = np.asarray(cv2.pyrUp(wider.clip(-3 * limit, 3 * limit)), np.float32) * (masked != 0)
        energy = float(np.vdot(masked, masked)) + 1e-12
        norms = math.sqrt(energy * np.vdot(other, other) + 1e-12)
        found.append(float(np.vdot(masked, other)) / norms)
        found.append(float(np.vdot(masked, np.abs(masked))) / energy)
        found.append(_evenness(masked))
    return found


def _evenness(band: Plane) -> float:
    """Return 1 if a band's edges run every way, and near 0 if motion has smeared them along one."""
    across, down = (cv2.Sobel(band, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (float(np.vdot(a, b)) for a, b in ((across, across), (down, down), (across, down)))
    return 1 - math.hypot(xx - yy, 2 * xy) / (xx + yy + 1e-12)


def _shrunk(plane: Plane, side: int) -> Plane:
    """Average a plane down to `side` by `side` cells."""
    return np.asarray(cv2.resize(plane, (side, side), interpolation=cv2.INTER_AREA), np.float32)
