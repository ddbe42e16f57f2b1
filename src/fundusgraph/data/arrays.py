"""Turning an array or a Pillow image into upright 8-bit RGB, as its file would be decoded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from fundusgraph.core.errors import DataError
from fundusgraph.data.images import InMemory, Pixels, require_size, to_bytes, to_rgb

_CHANNELS = (1, 3, 4)
# Floats are either fractions or grey levels. A peak between 1 and this is neither.
_DARKEST_PEAK = 2
_BLUE_TO_RED = 1.1


def from_pillow(image: Image.Image, name: str) -> InMemory:
    """Convert a Pillow image. One that cannot be decoded keeps the reason as its fault."""
    try:
        require_size(name, image.width * image.height)
        # An MPO is a camera's JPEG with a preview.
        if (pages := getattr(image, "n_frames", 1)) > 1 and image.format != "MPO":
            raise DataError(f"{name} holds {pages} pages. Pass a copy() of each as a photograph.")
        if not (image.width and image.height):
            raise ValueError("it has no pixels")
        return InMemory(name, to_rgb(ImageOps.exif_transpose(image)))
    except DataError as error:
        return InMemory(name, fault=str(error))
    except Exception as error:  # On a damaged file, a decoder may raise anything at all.
        cause = str(error) or type(error).__name__
        return InMemory(name, fault=f"{name} cannot be decoded ({cause}). Replace it.")


def from_array(values: NDArray[Any], name: str, bgr: bool = False) -> Pixels:
    """Convert a grey, colour or RGBA array, with its channels first or last.

    Raise a `DataError` if its layout or the scale of its values would have to be guessed.
    """
    planes = _channels_last(values, name)
    require_size(name, planes.shape[0] * planes.shape[1])
    colour = _as_bytes(planes[..., :3], name)
    colour = colour[..., ::-1] if bgr else colour
    if planes.shape[2] == 4:
        # An opaque alpha has its own peak, as beside 12 bits of colour.
        return to_rgb(Image.fromarray(np.dstack([colour, _as_bytes(planes[..., 3], name)])))
    return np.ascontiguousarray(colour if colour.shape[2] == 3 else colour.repeat(3, axis=2))


def looks_like_bgr(pixels: Pixels) -> bool:
    """Tell whether a picture is clearly bluer than it is red, which a retina hardly ever is."""
    red, _, blue = pixels[::4, ::4].mean(axis=(0, 1))
    return bool(blue > _BLUE_TO_RED * red + 1)


def _channels_last(values: NDArray[Any], name: str) -> NDArray[Any]:
    """Return a view of shape (height, width, channels). Both sides must exceed the channels."""
    layouts = [values[..., None]] if values.ndim == 2 else []
    layouts += [values, np.moveaxis(values, 0, 2)] if values.ndim == 3 else []
    for planes in layouts:
        if planes.shape[2] in _CHANNELS and min(planes.shape[:2]) > max(_CHANNELS):
            return planes
    raise DataError(
        f"{name} has the shape {values.shape}, which is no photograph's. Give it the shape "
        "(height, width), (height, width, channels) or (channels, height, width), with 1, 3 or 4 "
        "channels."
    )


def _as_bytes(values: NDArray[Any], name: str) -> Pixels:
    """Scale whole numbers by their bit depth, and floats from 0 to 1 or from 0 to 255."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "uif":
        raise DataError(f"{name} holds values of type {values.dtype}. Pass integers or floats.")
    low, peak = float(values.min()), float(values.max())
    if values.dtype.kind == "f":
        known = peak <= 1 or _DARKEST_PEAK <= peak <= 255
        scales = "Floats must run from 0 to 1 or from 0 to 255"
    else:
        known, scales = peak < 2**16, "Integers must run from 0 to 65535 at most"
    if not (known and low >= 0):
        raise DataError(
            f"{name} has values from {low:.7g} to {peak:.7g}. {scales}. Pass the photograph as it "
            "was before any normalisation, or clip what resizing has pushed out of range."
        )
    return to_bytes(values)
