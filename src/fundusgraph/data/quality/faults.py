"""Synthetic faults, which turn a good, cropped photograph into a poor one."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.compression import jpeg_round_trip
from fundusgraph.data.images import Pixels

BLURRED, DARK, WASHED_OUT, LITTLE_RETINA = "blurred", "dark", "washed out", "too little retina"

Picture = NDArray[np.float32]
Random = np.random.Generator


def spoil(cropped: Pixels, fault: str | None, rng: Random, sigma: float = 0) -> Pixels:
    """Degrade a picture with `fault`, or with none, and vary it as another camera would.

    `sigma` is the blur's standard deviation in pixels. The other variations are harmless, so that
    good and poor pictures differ in the fault alone.
    """
    field = cropped.max(axis=2, keepdims=True) > 1
    picture: Picture = cropped.astype(np.float32) * rng.uniform(0.75, 1.3, 3).astype(np.float32)
    picture = _exposed(picture, field, rng.uniform(80, 225))
    if rng.random() < 0.3:
        picture = _veiled(picture, rng.uniform(0, 0.2), rng)
    if rng.random() < 0.3:
        picture = _shaded(picture, rng.uniform(0, 0.15), rng)
    if sigma:
        picture = _blurred(picture, field, sigma, rng)
    if fault in _FAULTS:
        picture = _FAULTS[fault](picture, field, rng)
    if rng.random() < 0.5:  # A sensor's noise is sharp, however blurred the retina is.
        picture += np.float32(rng.uniform(0, 2.5)) * rng.standard_normal(field.shape, np.float32)
    pixels = np.rint(picture).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        pixels = jpeg_round_trip(pixels, int(rng.integers(60, 98)))
    return pixels * field


def _darkened(picture: Picture, field: NDArray[np.bool_], rng: Random) -> Picture:
    """Underexpose a picture."""
    return _exposed(picture, field, rng.uniform(10, 58))


def _washed_out(picture: Picture, field: NDArray[np.bool_], rng: Random) -> Picture:
    """Veil a picture in scattered light, or overexpose it."""
    if rng.random() < 0.6:
        return _veiled(picture, rng.uniform(0.55, 0.9), rng)
    green = float(np.median(picture[::8, ::8, 1][field[::8, ::8, 0]]))
    return picture * np.float32(rng.uniform(205, 330) / max(green, 1))


def _hidden(picture: Picture, field: NDArray[np.bool_], rng: Random) -> Picture:
    """Put about half of the field, or more, in shadow."""
    return _shaded(picture, rng.uniform(0.45, 0.85), rng)


_FAULTS: dict[str | None, Callable[[Picture, NDArray[np.bool_], Random], Picture]] = {
    DARK: _darkened,
    WASHED_OUT: _washed_out,
    LITTLE_RETINA: _hidden,
}
FAULTS = (BLURRED, DARK, WASHED_OUT, LITTLE_RETINA)


def _exposed(picture: Picture, field: NDArray[np.bool_], level: float) -> Picture:
    """Scale a picture so that the median of its brightest channel is `level`."""
    current = np.median(picture[::8, ::8].max(axis=2)[field[::8, ::8, 0]])
    return picture * np.float32(level / max(current, 1))


def _veiled(picture: Picture, share: float, rng: Random) -> Picture:
    """Blend in scattered light, as from a cataract: white, or in the retina's warm colour."""
    colour = rng.uniform(150, 255) * np.array([1, 0.65, 0.45]) ** rng.uniform(0, 1)
    return picture * np.float32(1 - share) + (share * colour).astype(np.float32)


def _shaded(picture: Picture, share: float, rng: Random) -> Picture:
    """Darken about `share` of the field, as an eyelid or a small pupil does."""
    axis = np.linspace(-1, 1, 64)
    y, x = np.meshgrid(axis, axis, indexing="ij")
    heading, away = rng.uniform(0, 2 * math.pi), rng.choice([0.3, 1, 4])
    distance = np.hypot(x - away * math.cos(heading), y - away * math.sin(heading))
    edge = np.quantile(distance[np.hypot(x, y) < 1], 1 - share)
    light = 1 / (1 + np.exp((distance - edge) / rng.uniform(0.02, 0.08)))
    light = light + (1 - light) * rng.uniform(0, 0.12)
    return picture * cv2.resize(light.astype(np.float32), picture.shape[1::-1])[..., None]


def _blurred(picture: Picture, field: NDArray[np.bool_], sigma: float, rng: Random) -> Picture:
    """Blur a picture by defocus or by motion.

    The field's rim stays sharp, as it does in a camera.
    """
    reach = math.ceil(3 * sigma)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    heading = rng.uniform(0, math.pi)
    along, beside = (x * math.cos(a) + y * math.sin(a) for a in (heading, heading + math.pi / 2))
    kernels = (
        np.exp(-(x**2 + y**2) / (2 * sigma**2)),
        np.hypot(x, y) <= 2 * sigma,
        (abs(along) <= 3 * sigma) & (abs(beside) <= max(0.5, sigma / 2)),
    )
    kernel = kernels[rng.choice(3, p=[0.4, 0.4, 0.2])].astype(np.float32)
    weight = cv2.filter2D(field.astype(np.float32), -1, kernel).clip(min=1e-3)
    return np.asarray(cv2.filter2D(picture * field, -1, kernel) / weight[..., None], np.float32)
