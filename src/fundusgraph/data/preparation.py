"""Preparing a photograph: from its file to the square picture that a network sees."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from fundusgraph.core.errors import DataError
from fundusgraph.core.formats import StrPath
from fundusgraph.data.enhancement import enhance, normalise
from fundusgraph.data.field import WHOLE_FRAME, Box, Field, find_field
from fundusgraph.data.images import ImageSource, Pixels, read_photograph
from fundusgraph.study.recipe import Preparation

# The outermost rim blends with the surround, and would show a network its colour.
_KEPT_RADIUS = 0.98


@dataclass(frozen=True)
class Prepared:
    """A prepared picture, and its crop `box` in fractions: left, top, right and bottom."""

    pixels: Pixels
    box: Box


class BlankError(DataError):
    """A file decodes, and shows nothing."""


def prepare(path: StrPath, preparation: Preparation) -> Prepared:
    """Crop to the field, make it round, blank everything outside it, and resize."""
    path = Path(path)
    photograph = read_photograph(path, at_least=2 * preparation.size)
    return cut_out(photograph, locate(photograph, path, preparation.crop), preparation)


def locate(photograph: Pixels, path: ImageSource, crop: bool) -> Field:
    """Return the field to crop to, or the whole frame. Raise `BlankError` for a blank picture."""
    field = find_field(photograph) if crop else WHOLE_FRAME
    if _is_flat(photograph) or (field is None and _is_faint(photograph)):
        raise BlankError(f"{path} is blank: it shows no fundus. Replace it.")
    return field or WHOLE_FRAME


def cut_out(photograph: Pixels, field: Field, preparation: Preparation) -> Prepared:
    """Crop a photograph to `field`, resize it, blank the surround and correct the lighting."""
    height, width = photograph.shape[:2]
    left, top, right, bottom = _crop(field, width, height, keep_shape=preparation.crop)
    bounds = np.rint(np.multiply(field.bounds, [width, height] * 2)).astype(int)
    (x0, y0), (x1, y1) = (
        np.maximum(bounds[:2], (left, top)),
        np.minimum(bounds[2:], (right, bottom)),
    )
    inside = photograph[y0:y1, x0:x1]
    margins = [y0 - top, bottom - y1, x0 - left, right - x1]
    canvas = np.pad(inside, [margins[:2], margins[2:], [0, 0]])
    size = preparation.size
    method = cv2.INTER_AREA if min(canvas.shape[:2]) >= size else cv2.INTER_LINEAR
    pixels = np.asarray(cv2.resize(canvas, (size, size), interpolation=method), dtype=np.uint8)
    if field.elliptical:
        pixels *= _circle(size)
    box = (left / width, top / height, right / width, bottom / height)
    return Prepared(correct_lighting(pixels, preparation), box)


def correct_lighting(cropped: Pixels, preparation: Preparation) -> Pixels:
    """Apply the normalisation or enhancement that `preparation` asks for, if any."""
    if preparation.normalise:
        return normalise(cropped)
    return enhance(cropped) if preparation.enhance else cropped


def _crop(field: Field, width: int, height: int, keep_shape: bool) -> tuple[int, int, int, int]:
    """Return the field's bounding box in pixels, which may reach beyond the photograph."""
    x, y = field.x * width, field.y * height
    radius_x, radius_y = field.radius_x * width, field.radius_y * height
    if keep_shape and not field.elliptical:  # Without a rim, no squeeze can be measured.
        radius_x = radius_y = max(radius_x, radius_y)
    return round(x - radius_x), round(y - radius_y), round(x + radius_x), round(y + radius_y)


def _is_flat(photograph: Pixels) -> bool:
    """Tell whether a picture is all of one colour."""
    sample = photograph[::4, ::4].reshape(-1, 3)
    return all(np.ptp(sample[:, channel]) <= 2 for channel in range(3))


def _is_faint(photograph: Pixels) -> bool:
    """Tell whether a picture holds only a sensor's noise, and perhaps some burnt-in text."""
    low, high = np.percentile(photograph[::4, ::4], [10, 90], axis=(0, 1))
    return bool((high - low).max() < 32)


@cache
def _circle(size: int) -> Pixels:
    """Return a mask of shape (size, size, 3) that is 1 inside the field and 0 outside."""
    axis = (np.arange(size) + 0.5) / size * 2 - 1
    # In a small picture the blend is wider: a little over one pixel.
    inside = np.hypot(axis[:, None], axis[None, :]) <= min(_KEPT_RADIUS, 1 - 2.5 / size)
    return np.dstack([inside.astype(np.uint8)] * 3)
