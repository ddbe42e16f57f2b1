"""Mapping masks and points between a photograph's pixels and its prepared picture.

A `box` is the crop that preparation took, as `Prepared.box` gives it.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.field import Box
from fundusgraph.data.images import Pixels

Plane = NDArray[np.float32]


def frame_mask(mask: NDArray[np.bool_], box: Box, size: int) -> Pixels:
    """Crop and resize a photograph's mask to (size, size), with coverage from 0 to 255."""
    height, width = mask.shape
    left, top, right, bottom = np.rint(np.multiply(box, [width, height] * 2)).astype(int).tolist()
    inside = mask[max(top, 0) : bottom, max(left, 0) : right].astype(np.uint8) * np.uint8(255)
    margins = np.maximum([[-top, bottom - height], [-left, right - width]], 0)
    canvas = np.pad(inside, margins)
    method = cv2.INTER_AREA if min(canvas.shape) >= size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(canvas, (size, size), interpolation=method), dtype=np.uint8)


def unframe(plane: Plane, box: Box, shape: tuple[int, ...]) -> Plane:
    """Warp a map of the prepared picture back onto a photograph of `shape`, padding with 0."""
    height, width = shape[:2]
    start, end = np.multiply(box, [width, height] * 2).reshape(2, 2)
    scale = (end - start) / len(plane)
    # OpenCV counts from the centre of the first pixel.
    matrix = np.column_stack([np.diag(scale), start + scale / 2 - 0.5])
    return np.asarray(cv2.warpAffine(plane, matrix, (width, height)), dtype=np.float32)


def unframe_mask(mask: NDArray[np.bool_], box: Box, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Warp a mask of the prepared picture back onto a photograph of `shape`."""
    return unframe(mask.astype(np.float32), box, shape) > 0.5


def frame_point(
    point: tuple[float, float], box: Box, shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """Convert (x, y) in the photograph's pixels to fractions of the prepared picture."""
    start, end = np.reshape(box, (2, 2))
    return (np.divide(point, shape[1::-1]) - start) / (end - start)


def unframe_point(
    point: NDArray[np.floating], box: Box, shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """Convert fractions of the prepared picture to (x, y) in the photograph's pixels."""
    start, end = np.reshape(box, (2, 2))
    return (start + point * (end - start)) * shape[1::-1]
