"""Telling a picture of several fundus fields, such as both eyes side by side, from one of one."""

import cv2
import numpy as np
from numpy.typing import NDArray

_WORKING_SIZE = 96
_LEAST_SIDE = 48
# A surround is black, grey or white. Retina has at least this much more red than blue.
_LEAST_REDNESS = 4
_BLACK, _WHITE = 5, 231
_LEAST_AREA = 0.15
# Fields that touch are parted where they narrow to one of these shares of the largest's radius.
_NECKS = (0.25, 0.5, 0.75)
# Shadows can cut one field into parts too, but those are ragged, or not round.
_LEAST_SOLIDITY, _LEAST_ROUNDNESS = 0.95, 0.78

Mask = NDArray[np.uint8]


def count_fields(photograph: NDArray[np.uint8]) -> int:
    """1, unless a reddish picture falls into several round fields."""
    if min(photograph.shape[:2]) < _LEAST_SIDE:
        return 1
    step = max(1, min(photograph.shape[:2]) // _WORKING_SIZE)
    red, green, blue = np.moveaxis(photograph[::step, ::step].astype(np.int16), 2, 0)
    reddish = red - blue >= _LEAST_REDNESS
    if reddish.mean() < _LEAST_AREA / 2:
        return 1
    # A hazy or shaded part of a field is not reddish, but neither is it black or white.
    lit = (red + green + blue > 3 * _BLACK) & (np.minimum(green, blue) < _WHITE)
    return max(_count_round_parts(reddish), _count_round_parts(reddish | lit))


def _count_round_parts(inside: NDArray[np.bool_]) -> int:
    padded = np.pad(inside, 1).astype(np.uint8)
    opened = cv2.morphologyEx(padded, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    mask = _without_small_holes(np.asarray(opened, np.uint8))
    if mask.mean() < _LEAST_AREA:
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
    """An optic disc or a glare can be white. The gap between four fields is larger, and stays."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(1 - mask, connectivity=4)
    is_small = statistics[:, cv2.CC_STAT_AREA] < 0.03 * mask.sum()
    return mask | is_small[labels].astype(np.uint8)


def _is_round(part: Mask) -> bool:
    outlines, _ = cv2.findContours(part, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return False
    outline = max(outlines, key=cv2.contourArea)
    hull = cv2.convexHull(outline)
    area = cv2.contourArea(hull)
    return (
        cv2.contourArea(outline) > _LEAST_SOLIDITY * area
        and 4 * np.pi * area > _LEAST_ROUNDNESS * cv2.arcLength(hull, True) ** 2
    )
