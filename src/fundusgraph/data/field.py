"""Finding the fundus in a photograph.

The field is a circle, often cut by the frame, and an upright ellipse once the picture has been
squeezed. Its outline is fitted rather than traced, so that a shadow on the rim does not move the
crop, and text or a notch beside it is not taken in.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.images import Pixels

_WORKING_SIZE = 256
_RIM_TOLERANCE = 0.015  # Of the radius: about two pixels at the working size.
_TRIALS = 150
_BLACK, _WHITE = 30, 231

Box = tuple[float, float, float, float]
Points = NDArray[np.float64]


@dataclass(frozen=True)
class Field:
    """A photograph's field of view, in fractions of its width (x) and height (y).

    If no rim is visible, `elliptical` is false, and the centre and radii describe the box of the
    picture's content. Outside `bounds` (left, top, right, bottom) lies a surround that is not
    black, which reaches into the ellipse where the field is cut flat.
    """

    x: float
    y: float
    radius_x: float
    radius_y: float
    elliptical: bool
    bounds: Box = (0, 0, 1, 1)


WHOLE_FRAME = Field(0.5, 0.5, 0.5, 0.5, elliptical=False)


def find_field(photograph: Pixels) -> Field | None:
    """Find the field of view, or return None if nothing stands out from the surround."""
    scale = min(1.0, _WORKING_SIZE / max(photograph.shape[:2]))
    height, width = (max(1, round(side * scale)) for side in photograph.shape[:2])
    small = cv2.resize(photograph, (width, height), interpolation=cv2.INTER_AREA)
    if box := _inside_white_border(np.asarray(small, dtype=np.uint8)):
        return _field_within(photograph, box)
    mask, surround = _foreground(np.asarray(small, dtype=np.uint8))
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(contours, key=cv2.contourArea, default=None)
    if outline is None or cv2.contourArea(outline) < 0.01 * width * height:
        return None

    points = outline[:, 0].astype(np.float64) + 0.5
    frame = np.array([width, height])
    fitted = _fit_ellipse(points, ((points > 1) & (points < frame - 1)).all(axis=1))
    low, high = points.min(axis=0), points.max(axis=0)
    centre, radii = fitted or ((low + high) / 2, (high - low) / 2)
    # The outline runs through the centres of the last pixels inside.
    x, y, radius_x, radius_y = map(float, (*(centre / frame), *((radii + 0.5) / frame)))
    if surround <= _BLACK:  # Against black, dark retina may lie beyond the outline.
        return Field(x, y, radius_x, radius_y, fitted is not None)
    # The outline's own pixels are part surround, except along the frame.
    left, top = np.where(low < 1, 0, (low + 0.5) / frame).tolist()
    right, bottom = np.where(high > frame - 1, 1, (high - 0.5) / frame).tolist()
    return Field(x, y, radius_x, radius_y, fitted is not None, (left, top, right, bottom))


def _inside_white_border(small: Pixels) -> Box | None:
    """Return the box of a dark-edged photograph that was pasted on a white page, if it is one."""
    if small[[0, 0, -1, -1], [0, -1, 0, -1]].min() < _WHITE:
        return None
    content = small.min(axis=2) < _WHITE
    rows, columns = (np.flatnonzero(content.mean(axis=axis) > 0.1) for axis in (1, 0))
    if min(len(rows), len(columns)) < 16:
        return None
    # The outermost pixels are part border.
    left, top, right, bottom = columns[0] + 1, rows[0] + 1, columns[-1], rows[-1]
    corners = small[[top, top, bottom - 1, bottom - 1], [left, right - 1, left, right - 1]]
    if np.median(corners.max(axis=1)) > _BLACK:
        return None
    height, width = small.shape[:2]
    return left / width, top / height, right / width, bottom / height


def _field_within(photograph: Pixels, box: Box) -> Field | None:
    """Find the field inside `box`, in the coordinates of the whole photograph."""
    height, width = photograph.shape[:2]
    left, top, right, bottom = np.rint(np.multiply(box, [width, height] * 2)).astype(int).tolist()
    inner = find_field(photograph[top:bottom, left:right])
    if inner is None:
        return None
    across, down = (right - left) / width, (bottom - top) / height
    x, y = left / width + inner.x * across, top / height + inner.y * down
    return Field(x, y, inner.radius_x * across, inner.radius_y * down, inner.elliptical, box)


def _foreground(small: Pixels) -> tuple[Pixels, float]:
    """Return the mask of what differs from the surround, and the surround's brightness."""
    n = max(1, min(small.shape[:2]) // 25)
    patches = [small[:n, :n], small[:n, -n:], small[-n:, :n], small[-n:, -n:]]
    corners = np.concatenate(patches).reshape(-1, 3)
    surround = np.median(corners, axis=0)
    if np.ptp(surround) > 25:  # Coloured corners: the retina fills the frame.
        return np.ones(small.shape[:2], np.uint8), 0
    noise = np.median(np.abs(corners - surround).max(axis=1))
    # Channel by channel, as numpy reduces a short last axis slowly.
    levels = zip(cv2.split(small), surround.astype(np.float32), strict=True)
    contrast = np.maximum.reduce([np.abs(plane - level) for plane, level in levels])
    # Underexposed retina lies only a few levels above black. Against white, JPEG rings more.
    dark = surround.max() < 128
    differs = contrast > (4 if dark else 24) + 3 * noise
    if not dark:  # A white border may frame a black surround.
        differs &= (small > 8).any(axis=2)
    elif differs.any():  # A bright field scatters a halo into the surround.
        differs &= contrast > 0.2 * np.median(contrast[differs])
    # Opening removes burnt-in text, and cuts it loose where it touches the field.
    opened = cv2.morphologyEx(differs.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    return np.asarray(opened, dtype=np.uint8), float(surround.max())


def _fit_ellipse(outline: Points, rim: NDArray[np.bool_]) -> tuple[Points, Points] | None:
    """Fit the ellipse a x² + b y² + c x + d y = 1 by RANSAC, and return its centre and radii.

    `rim` marks the points of the outline that do not lie along the frame.
    """
    if rim.sum() < 20:
        return None
    origin, unit = outline.mean(axis=0), np.ptp(outline, axis=0).max()
    scaled = (outline - origin) / unit
    terms = np.hstack([scaled**2, scaled])
    # A fixed generator: one photograph must always give one crop.
    picks = np.random.default_rng(0).integers(rim.sum(), size=(_TRIALS, 4))
    conics = np.linalg.pinv(terms[rim][picks]).sum(axis=2)
    a, b = conics[:, 0], conics[:, 1]
    conics = conics[(a > 0) & (b > 0) & (a < 4 * b) & (b < 4 * a)]
    if not len(conics):
        return None

    # A shadow can take a bite out of the field, but nothing of the field lies outside its rim.
    squared = _squared_radii(conics, terms)
    on_rim = (squared > (1 - _RIM_TOLERANCE) ** 2) & (squared < (1 + _RIM_TOLERANCE) ** 2) & rim
    outside = squared > (1 + 2 * _RIM_TOLERANCE) ** 2
    best = np.argmax(on_rim.sum(axis=1, dtype=np.int32) - 2 * outside.sum(axis=1, dtype=np.int32))
    if on_rim[best].sum() < 0.2 * len(outline) or outside[best].mean() > 0.15:
        return None
    support = terms[on_rim[best]]
    conic = np.linalg.lstsq(support, np.ones(len(support)))[0]
    if (conic[:2] <= 0).any():
        return None
    centre = -conic[2:] / (2 * conic[:2])
    radii = np.sqrt((1 + conic[:2] @ centre**2) / conic[:2])
    return origin + centre * unit, radii * unit


def _squared_radii(conics: Points, terms: Points) -> Points:
    """Return each point's squared distance from each ellipse's centre, in radii."""
    offset = (conics[:, 2:] ** 2 / (4 * conics[:, :2])).sum(axis=1, keepdims=True)
    return np.hstack([conics, offset]) / (1 + offset) @ np.c_[terms, np.ones(len(terms))].T
