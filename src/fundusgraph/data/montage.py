"""Detecting a montage: one picture of several fundus fields, such as both eyes side by side."""

import cv2
import numpy as np
from numpy.typing import NDArray

_WORKING_SIZE = 96
_MIN_SIDE = 48
# A surround is black, grey or white. Retina has at least this much more red than blue.
_MIN_REDNESS = 4
_BLACK, _WHITE = 5, 231
_MIN_AREA = 0.15
# Fields that touch are parted where they narrow to one of these shares of the largest's radius.
_NECKS = (0.25, 0.5, 0.75)
# Shadows can cut one field into parts too, but those are ragged, or not round.
_MIN_SOLIDITY, _MIN_ROUNDNESS = 0.95, 0.78

Mask = NDArray[np.uint8]


def count_fields(photograph: NDArray[np.uint8]) -> int:
    """Count the round fundus fields in a picture. The count is 1 unless it clearly has several."""
    if min(photograph.shape[:2]) < _MIN_SIDE:
        return 1
    step = max(1, min(photograph.shape[:2]) // _WORKING_SIZE)
    red, green, blue = np.moveaxis(photograph[::step, ::step].astype(np.int16), 2, 0)
    reddish = red - blue >= _MIN_REDNESS
    if reddish.mean() < _MIN_AREA / 2:
        return 1
    # A hazy or shaded part of a field is not reddish, but neither is it black or white.
    lit = (red + green + blue > 3 * _BLACK) & (np.minimum(green, blue) < _WHITE)
    return max(_count_round_parts(reddish), _count_round_parts(reddish | lit))


def _count_round_parts(inside: NDArray[np.bool_]) -> int:
    """Count the round parts that a mask falls into at its narrow necks, or return 1."""
    padded = np.pad(inside, 1).astype(np.uint8)
    opened = cv2.morphologyEx(padded, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    mask = _without_small_holes(np.asarray(opened, np.uint8))
    if mask.mean() < _MIN_AREA:
        return 1
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
    for neck in _NECKS:
        outside_cores = (depth <= neck * depth.max()).astype(np.uint8)
        count = cv2.connectedComponents(1 - outside_cores)[0] - 1
        if count > 1:
            _, nearest = cv2.distanceTransformWithLabels(outside_cores, cv2.DIST_L2, 5)
            if all(_is_round(mask * (nearest == core)) for core in np.unique(nearest)):
                return count
    return 1


def _without_small_holes(mask: Mask) -> Mask:
    """Fill holes such as a white optic disc or a glare, but not the gap between four fields."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(1 - mask, connectivity=4)
    is_small = statistics[:, cv2.CC_STAT_AREA] < 0.03 * mask.sum()
    return mask | is_small[labels].astype(np.uint8)


def _is_round(part: Mask) -> bool:
    """Tell whether a mask's largest part is solid and nearly circular."""
    outlines, _ = cv2.findContours(part, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return False
    outline = max(outlines, key=cv2.contourArea)
    hull = cv2.convexHull(outline)
    area = cv2.contourArea(hull)
    return (
        cv2.contourArea(outline) > _MIN_SOLIDITY * area
        and 4 * np.pi * area > _MIN_ROUNDNESS * cv2.arcLength(hull, True) ** 2
    )
