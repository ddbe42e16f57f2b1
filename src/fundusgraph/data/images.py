"""Decoding a photograph to upright 8-bit RGB."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from fundusgraph.core.errors import DataError

MAX_PIXELS = 100_000_000

Pixels = NDArray[np.uint8]


def read_photograph(path: Path, at_least: int | None = None) -> Pixels:
    """Decode to (height, width, 3).

    With `at_least`, a JPEG is decoded at 1/2, 1/4 or 1/8 scale, which is several times faster,
    as long as both sides keep that many pixels.
    """
    too_large = f"{path} has over {MAX_PIXELS // 10**6} megapixels. Scale it down."
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise DataError(too_large)
            if at_least:
                image.draft("RGB", (at_least, at_least))
            return _to_rgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError:
        raise DataError(too_large) from None
    except UnidentifiedImageError:
        raise DataError(f"{path} is not a JPEG, PNG, TIFF or BMP picture. Replace it.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise DataError(f"{path} cannot be decoded ({error}). Replace it.") from None


def _to_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these at 255. The sensor's depth is unknown, so the peak sets the scale.
        grey = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(min=0)
        image = Image.fromarray(np.rint(grey * (255 / (grey.max() or 1))).astype(np.uint8))
    elif image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))
