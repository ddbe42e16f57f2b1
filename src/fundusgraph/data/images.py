"""Decoding a photograph to upright 8-bit RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from fundusgraph.core.errors import DataError
from fundusgraph.data.dicom import is_dicom, is_dicom_document
from fundusgraph.data.montage import count_fields

MAX_PIXELS = 100_000_000
SUFFIXES = (".jpg", ".jpeg", ".jpe", ".png", ".tif", ".tiff", ".bmp", ".dcm", ".dicom")

Pixels = NDArray[np.uint8]

# Pillow knows dozens more, and runs outside programs for some.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000")
# Those that cannot be decoded count too, so that each is reported and not passed over.
_LISTED = (*SUFFIXES, ".jfif", ".jp2", ".ppm", ".gif", ".webp", ".heic", ".avif")
_SENSOR_DEPTHS = (8, 10, 12, 14, 16)
# A thumbnail is compared with its photograph at this size, and differs by few grey levels.
_COMPARED_SIDE, _MAX_THUMBNAIL_DIFFERENCE = 24, 2.5


@dataclass(frozen=True, eq=False)
class InMemory:
    """A picture that stands in for a file. Without `pixels`, reading it raises its `fault`."""

    name: str
    pixels: Pixels | None = None
    fault: str = ""

    def __str__(self) -> str:
        return self.name


ImageSource = Path | InMemory


def stem(name: str) -> str:
    """Return a name in lower case, without a picture's extension. Other dots are kept."""
    lower = name.lower()
    return lower.rpartition(".")[0] if lower.endswith(SUFFIXES) else lower


def is_picture(path: Path) -> bool:
    """Tell whether a file is meant as a picture, by its extension or its DICOM header."""
    name = path.name.lower()
    # A DICOM file often has no extension, an id with dots for its name, or its maker's extension.
    return (name.endswith(_LISTED) or is_dicom(path)) and not is_dicom_document(path)


def read_photograph(path: ImageSource, at_least: int | None = None) -> Pixels:
    """Decode a picture as `read_picture` does, and refuse a montage of several eyes."""
    pixels = read_picture(path, at_least)
    if (fields := count_fields(pixels)) > 1:
        raise DataError(
            f"{path} shows {fields} round fields side by side, and not one eye. Export each "
            "photograph as a file of its own."
        )
    return pixels


def read_picture(path: ImageSource, at_least: int | None = None) -> Pixels:
    """Decode a file to upright RGB of shape (height, width, 3), going by its content.

    With `at_least`, a JPEG is decoded at 1/2, 1/4 or 1/8 scale, which is several times faster, as
    long as both sides keep that many pixels.
    """
    if isinstance(path, InMemory):
        if path.pixels is None:
            raise DataError(path.fault)
        return path.pixels
    if is_dicom(path):
        from fundusgraph.data.dicom_pixels import read_dicom  # pydicom is slow to import.

        values = read_dicom(path, MAX_PIXELS)
        return to_rgb(Image.fromarray(values if values.dtype == np.uint8 else to_bytes(values)))
    with opened(path) as image:
        if getattr(image, "n_frames", 1) > 1:
            _turn_to_photograph(image, path)
        if image.format in ("JPEG", "MPO"):
            _require_end(path)
        if at_least:
            image.draft("RGB", (at_least, at_least))
        deep = _with_all_bits(image, path)
        ImageOps.exif_transpose(deep, in_place=True)
        return to_rgb(deep)


def photograph_shape(path: ImageSource) -> tuple[int, int]:
    """Return a photograph's upright height and width, without decoding it if it is a JPEG."""
    if isinstance(path, Path) and not is_dicom(path):
        with opened(path) as image:
            if image.format in ("JPEG", "MPO"):
                on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                return image.size if on_its_side else (image.height, image.width)
    height, width, _ = read_picture(path).shape
    return height, width


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Open a picture without decoding it. Any failure within the block becomes a `DataError`."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            require_size(path, image.width * image.height)
            yield image
    except Image.DecompressionBombError:
        require_size(path, MAX_PIXELS + 1)
    except UnidentifiedImageError:
        raise DataError(
            f"{path} is not a JPEG, PNG, TIFF, BMP or DICOM picture. Replace it."
        ) from None
    except DataError:
        raise
    except Exception as error:  # On a damaged file, a decoder may raise anything at all.
        cause = str(error) or type(error).__name__
        raise DataError(f"{path} cannot be decoded ({cause}). Replace it.") from None


def require_size(path: ImageSource | str, pixels: int) -> None:
    """Raise a `DataError` for a picture of more than `MAX_PIXELS`."""
    if pixels > MAX_PIXELS:
        raise DataError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Scale it down.")


def _turn_to_photograph(image: Image.Image, path: Path) -> None:
    """Seek to the largest page of a file, and refuse it unless all others are thumbnails."""
    areas = [page.width * page.height for page in ImageSequence.Iterator(image)]
    require_size(path, max(areas))
    largest = areas.index(max(areas))
    others = (page for page in range(len(areas)) if page != largest)
    if not all(2 * areas[n] < max(areas) and _is_thumbnail(image, n, largest) for n in others):
        raise DataError(
            f"{path} holds {len(areas)} pages, and not one photograph. Export each as a file of "
            "its own."
        )
    image.seek(largest)


def _is_thumbnail(image: Image.Image, page: int, of_page: int) -> bool:
    """Tell whether a smaller page is marked as a reduced copy, or shows the same picture."""
    image.seek(page)
    subfile_type = getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0)
    if image.format == "MPO" or subfile_type & 1:  # An MPO is a camera's JPEG with a preview.
        return True
    size = (min(image.width, _COMPARED_SIDE), min(image.height, _COMPARED_SIDE))
    shrunk = []
    for number in (page, of_page):
        image.seek(number)
        shrunk.append(np.asarray(Image.fromarray(to_rgb(image)).resize(size), np.float32))
    return bool(np.abs(shrunk[0] - shrunk[1]).mean() < _MAX_THUMBNAIL_DIFFERENCE)


def _require_end(path: Path) -> None:
    """Refuse a JPEG that an unfinished copy has filled with zeros, which would decode as grey."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        if any(file.read()):
            return
    content = path.read_bytes()
    if content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):  # End of image; start of scan.
        raise DataError(f"{path} ends in zeros, as an unfinished copy does. Replace it.")


def _with_all_bits(image: Image.Image, path: Path) -> Image.Image:
    """Rescale 16-bit colour to 8 bits. Pillow keeps the high byte, so 12-bit data turns black."""
    if image.mode not in ("RGB", "RGBA") or ";16" not in str(getattr(image, "tile", "")):
        return image
    deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if deep is None or deep.dtype != np.uint16 or deep.ndim != 3 or image.tell():
        return image
    alpha = (deep[..., 3:] // 256).astype(np.uint8)
    result = Image.fromarray(np.dstack([to_bytes(deep[..., 2::-1]), alpha]))
    if image.format != "TIFF":  # OpenCV turns a TIFF upright by itself.
        orientation = ExifTags.Base.Orientation
        result.getexif()[orientation] = image.getexif().get(orientation, 1)
    return result


def to_rgb(image: Image.Image) -> Pixels:
    """Convert an image of any mode to 8-bit RGB, with transparent pixels black."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        image = Image.fromarray(to_bytes(np.asarray(image)))
    elif image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def to_bytes(values: NDArray[Any]) -> Pixels:
    """Scale values to 8 bits, from the smallest usual sensor depth that holds their peak."""
    levels = np.nan_to_num(values.astype(np.float32)).clip(min=0)
    peak = float(levels.max())
    whites = [1] * (values.dtype.kind == "f") + [2**bits - 1 for bits in _SENSOR_DEPTHS]
    levels *= 255 / next((white for white in whites if peak <= white), peak)
    return np.rint(levels).astype(np.uint8)
