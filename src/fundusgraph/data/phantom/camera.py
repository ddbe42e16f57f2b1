"""Rendering one view of a phantom eye, with its ground-truth mask."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.images import Pixels
from fundusgraph.data.phantom.anatomy import DISC_RADIUS, LESION_TYPES, Eye, Points

MASK_VALUES = {name: value for value, name in enumerate((*LESION_TYPES, "disc"), 1)}
WHITE_SURROUND_SHARE = 0.05
# The field's least radius, as a fraction of the picture's side.
SMALLEST_FIELD = 0.44

_RETINA = (196, 98, 48)
_VESSEL = (150, 52, 36)
_DISC = (250, 205, 140)
# Colour, and the width of the edge in radii: cotton-wool spots are fluffy.
_LESIONS = {
    "MA": ((70, 0, 10), 0.2),
    "HE": ((105, 8, 14), 0.15),
    "EX": ((255, 240, 70), 0.15),
    "SE": ((235, 235, 230), 0.5),
}

Plane = NDArray[np.floating]


@dataclass(frozen=True)
class PhantomView:
    """A rendered view. `mask` holds `MASK_VALUES`. Landmarks are (x, y), and may be out of view."""

    pixels: Pixels
    mask: Pixels
    disc: Points
    fovea: Points


def photograph(eye: Eye, view: int, size: int, rng: np.random.Generator) -> PhantomView:
    """Render the view with index `view` at `size` pixels, with random framing, light and noise."""
    radius = size * rng.uniform(SMALLEST_FIELD, 0.48)
    middle = size / 2 + rng.uniform(-0.015, 0.015, 2) * size
    # The disc is on the nasal side: to the left of the fovea in a left eye.
    scale = radius * np.array([-1 if eye.left else 1, 1])
    centre = eye.view_centres[view]

    def to_pixels(points: Points) -> Points:
        return (points - centre) * scale + middle

    axis = np.arange(size) + 0.5
    x, y = (((axis - middle[i]) / scale[i] + centre[i]).astype(np.float32) for i in (0, 1))

    def distance(to_x: float, to_y: float) -> Plane:
        return np.hypot(x[None, :] - np.float32(to_x), y[:, None] - np.float32(to_y))

    image = np.full((size, size, 3), _RETINA, np.float32)
    mask = np.zeros((size, size), np.uint8)

    def paint(colour: tuple[int, int, int], opacity: Plane) -> None:
        image[:] += opacity.clip(0, 1)[..., None] * (np.array(colour, np.float32) - image)

    image *= 1 - 0.25 * np.exp(-((distance(0, 0) / 0.16) ** 2))[..., None]
    from_disc = distance(*eye.disc) / DISC_RADIUS
    paint(_DISC, 0.5 + (1 - from_disc) / 0.3)
    mask[from_disc < 1] = MASK_VALUES["disc"]
    strokes = [(to_pixels(path), width * radius) for path, width in eye.vessels]
    paint(_VESSEL, 0.6 * _strokes(strokes, size))
    for lesion in eye.lesions:
        colour, edge = _LESIONS[lesion.type]
        from_lesion = distance(lesion.x, lesion.y) / lesion.radius
        paint(colour, 0.5 + (1 - from_lesion) / edge)
        mask[from_lesion < 1] = MASK_VALUES[lesion.type]

    from_axis = distance(*centre)
    image *= (
        (1 - 0.2 * from_axis**2)[..., None] * rng.uniform(0.85, 1.1) * rng.uniform(0.95, 1.05, 3)
    )
    image += 2 * rng.standard_normal(image.shape, dtype=np.float32)
    image[from_axis > 1] = 255 if rng.random() < WHITE_SURROUND_SHARE else 0
    mask[from_axis > 1] = 0
    pixels = np.rint(image.clip(0, 255)).astype(np.uint8)
    return PhantomView(pixels, mask, to_pixels(eye.disc), to_pixels(np.zeros(2)))


def _strokes(strokes: list[tuple[Points, float]], size: int) -> Plane:
    """Return the coverage of lines. Most are thinner than a pixel, so they are supersampled."""
    zoom = max(1, 512 // size)
    canvas = np.zeros((size * zoom, size * zoom), np.uint8)
    for path, width in strokes:
        points = np.rint(path * zoom).astype(np.int32)
        cv2.polylines(canvas, [points], False, (255,), max(1, round(width * zoom)))
    shrunk = cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA)
    return np.asarray(shrunk, dtype=np.float32) / np.float32(255)
