"""Masks and points, between a photograph's own pixels and its prepared picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.field import Box
from fundusgraph.data.images import Pixels

Plane = NDArray[np.float32]


def frame_mask(mask: NDArray[np.bool_], box: Box, size: int) -> Pixels:
    """(size, size): the share of each prepared pixel that the mask covers, from 0 to 255."""
    height, width = mask.shape
    left, top, right, bottom = np.rint(np.multiply(box, [width, height] * 2)).astype(int).tolist()
    inside = mask[max(top, 0) : bottom, max(left, 0) : right].astype(np.uint8) * np.uint8(255)
    margins = np.maximum([[-top, bottom - height], [-left, right - width]], 0)
    canvas = np.pad(inside, margins)
    method = cv2.INTER_AREA if min(canvas.shape) >= size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(canvas, (size, size), interpolation=method), dtype=np.uint8)


def unframe(plane: Plane, box: Box, shape: tuple[int, ...]) -> Plane:
    """A map of the prepared picture, laid over a photograph of this shape. Zero elsewhere."""
    height, width = shape[:2]
    start, end = np.multiply(box, [width, height] * 2).reshape(2, 2)
    scale = (end - start) / len(plane)
    # OpenCV counts from the centre of the first pixel.
    matrix = np.column_stack([np.diag(scale), start + scale / 2 - 0.5])
    return np.asarray(cv2.warpAffine(plane, matrix, (width, height)), dtype=np.float32)


def frame_point(
    point: tuple[float, float], box: Box, shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """From (x, y) in the photograph's pixels to fractions of the prepared picture."""
    start, end = np.reshape(box, (2, 2))
    return (np.divide(point, shape[1::-1]) - start) / (end - start)


def unframe_point(
    point: NDArray[np.floating], box: Box, shape: tuple[int, ...]
) -> NDArray[np.float64]:
    start, end = np.reshape(box, (2, 2))
    return (start + point * (end - start)) * shape[1::-1]
