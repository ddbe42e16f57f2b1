"""Decoding a photograph to upright 8-bit RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from fundusgraph.core.errors import DataError

MAX_PIXELS = 100_000_000
SUFFIXES = (".jpg", ".jpeg", ".jpe", ".png", ".tif", ".tiff", ".bmp", ".dcm", ".dicom")

Pixels = NDArray[np.uint8]

# Pillow knows dozens more, and runs outside programs for some.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000")
# Those that cannot be decoded count too, so that each is reported and not passed over.
_LISTED = (*SUFFIXES, ".jfif", ".jp2", ".ppm", ".gif", ".webp", ".heic", ".avif")
_SENSOR_DEPTHS = (8, 10, 12, 14, 16)


def stem(name: str) -> str:
    """In lower case, and without a picture's extension. Other dots belong to the name."""
    lower = name.lower()
    return lower.rpartition(".")[0] if lower.endswith(SUFFIXES) else lower


def is_picture(path: Path) -> bool:
    """Whether a file in a user's folder is meant as one."""
    # A DICOM file often has no extension, or an id with dots for its name.
    bare = not path.suffix[1:].isalpha()
    return path.name.lower().endswith(_LISTED) or (bare and is_dicom(path))


def read_photograph(path: Path, at_least: int | None = None) -> Pixels:
    """Decode to (height, width, 3), going by the file's content and not by its name.

    With `at_least`, a JPEG is decoded at 1/2, 1/4 or 1/8 scale, which is several times faster,
    as long as both sides keep that many pixels.
    """
    if is_dicom(path):
        return _to_rgb(Image.fromarray(_read_dicom(path)))
    with opened(path) as image:
        if image.format == "TIFF":
            _turn_to_photograph(image, path)
        elif image.format == "JPEG":
            _require_end(path)
        if at_least:
            image.draft("RGB", (at_least, at_least))
        deep = _with_all_bits(image, path)
        ImageOps.exif_transpose(deep, in_place=True)
        return _to_rgb(deep)


def photograph_shape(path: Path) -> tuple[int, int]:
    """The height and width that `read_photograph` gives in full. A JPEG is not decoded."""
    if not is_dicom(path):
        with opened(path) as image:
            if image.format in ("JPEG", "MPO"):
                on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                return image.size if on_its_side else (image.height, image.width)
    height, width, _ = read_photograph(path).shape
    return height, width


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The picture, not yet decoded. Whatever goes wrong with it becomes a `DataError`."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            _require_size(path, image.width * image.height)
            yield image
    except Image.DecompressionBombError:
        _require_size(path, MAX_PIXELS + 1)
    except UnidentifiedImageError:
        raise DataError(
            f"{path} is not a JPEG, PNG, TIFF, BMP or DICOM picture. Replace it."
        ) from None
    except (OSError, SyntaxError, ValueError, cv2.error) as error:
        raise DataError(f"{path} cannot be decoded ({error}). Replace it.") from None


def _require_size(path: Path, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise DataError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Scale it down.")


def _turn_to_photograph(image: Image.Image, path: Path) -> None:
    """A TIFF may have thumbnails as pages of their own, even as the first."""
    areas = [page.width * page.height for page in ImageSequence.Iterator(image)]
    if (pages := areas.count(max(areas))) > 1:
        raise DataError(f"{path} holds {pages} pages, and not one photograph. Export one.")
    _require_size(path, max(areas))
    image.seek(areas.index(max(areas)))


def _require_end(path: Path) -> None:
    """An unfinished copy can have its full length, in zeros, which decode as grey."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        if any(file.read()):
            return
    content = path.read_bytes()
    if content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):  # End of image; start of scan.
        raise DataError(f"{path} ends in zeros, as an unfinished copy does. Replace it.")


def _with_all_bits(image: Image.Image, path: Path) -> Image.Image:
    """Of 16-bit colour Pillow keeps the high byte, where a 12-bit sensor leaves next to nothing."""
    if image.mode not in ("RGB", "RGBA") or ";16" not in str(getattr(image, "tile", "")):
        return image
    deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if deep is None or deep.dtype != np.uint16 or deep.ndim != 3 or image.tell():
        return image
    alpha = (deep[..., 3:] // 256).astype(np.uint8)
    result = Image.fromarray(np.dstack([_to_bytes(deep[..., 2::-1]), alpha]))
    if image.format != "TIFF":  # OpenCV turns a TIFF upright by itself.
        orientation = ExifTags.Base.Orientation
        result.getexif()[orientation] = image.getexif().get(orientation, 1)
    return result


def _to_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        image = Image.fromarray(_to_bytes(np.asarray(image)))
    elif image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _to_bytes(values: NDArray[Any]) -> Pixels:
    """Files seldom state the sensor's depth, so it is taken as the least that holds the peak."""
    levels = np.nan_to_num(values.astype(np.float32)).clip(min=0)
    peak = float(levels.max())
    whites = [1] * (values.dtype.kind == "f") + [2**bits - 1 for bits in _SENSOR_DEPTHS]
    levels *= 255 / next((white for white in whites if peak <= white), peak)
    return np.rint(levels).astype(np.uint8)


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(132)
    except OSError:  # Opening it as a picture says why.
        return False
    # Old files lack the preamble, and start with a tag of group 2 or 8.
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def _read_dicom(path: Path) -> Pixels:
    import pydicom  # Slow to import, and most datasets have no use for it.
    from pydicom.pixels.processing import apply_color_lut
    from pydicom.pixels.utils import pixel_array

    try:
        data = pydicom.dcmread(path, defer_size="1 MB", force=True)
        if "Rows" not in data:
            raise DataError(f"{path} is not a picture, though it starts like DICOM. Replace it.")
        _require_size(path, data.Rows * data.Columns)
        if (frames := int(data.get("NumberOfFrames") or 1)) > 1:
            raise DataError(f"{path} holds {frames} frames, and not one photograph. Export one.")
        if "TransferSyntaxUID" not in data.file_meta:
            data.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        values = pixel_array(data)
        if data.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, data)
        elif data.PhotometricInterpretation == "MONOCHROME1":  # The lowest value is white.
            values = 2**data.BitsStored - 1 - values.astype(np.int64)
        return values if values.dtype == np.uint8 else _to_bytes(values)
    except DataError:
        raise
    except Exception as error:  # pydicom has no one kind of error for a bad file.
        cause = " ".join(str(error).split())[:300]
        raise DataError(
            f"{path} cannot be decoded as DICOM ({cause}). Export it uncompressed, or as PNG."
        ) from None
