"""Decoding the picture in a DICOM file."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile, get_sampling
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut, convert_color_space
from pydicom.pixels.utils import pixel_array

from fundusgraph.core.errors import DataError

_LOSSY_JPEG = (pydicom.uid.JPEGBaseline8Bit, pydicom.uid.JPEGExtended12Bit)
# Real YCbCr leaves the RGB cube only by what compression adds. Black RGB, read so, is 179 out.
_GAMUT_MARGIN, _MAX_OUT_OF_GAMUT = 48, 0.05


def read_dicom(path: Path, most_pixels: int) -> NDArray[Any]:
    """Decode DICOM to grey (height, width) or RGB (height, width, 3), at its stored depth."""
    try:
        data = pydicom.dcmread(path, defer_size="1 MB", force=True)
        if "Rows" not in data:
            raise DataError(f"{path} is not a picture, though it starts like DICOM. Replace it.")
        if data.Rows * data.Columns > most_pixels:
            raise DataError(f"{path} has over {most_pixels // 10**6} megapixels. Scale it down.")
        if (frames := int(data.get("NumberOfFrames") or 1)) > 1:
            raise DataError(f"{path} holds {frames} frames, and not one photograph. Export one.")
        values = _decode(data)
        if values.shape not in ((data.Rows, data.Columns), (data.Rows, data.Columns, 3)):
            raise DataError(
                f"{path} cannot be decoded as DICOM: its header does not describe the pixels that "
                "it holds. Export it again, or as PNG."
            )
        return values
    except DataError:
        raise
    except Exception as error:  # pydicom has no one kind of error for a bad file.
        cause = " ".join(str(error).split())[:300]
        raise DataError(
            f"{path} cannot be decoded as DICOM ({cause}). Export it uncompressed, or as PNG."
        ) from None


def _decode(data: pydicom.FileDataset) -> NDArray[Any]:
    """Decode the pixel data, applying any palette and making the lowest value black."""
    if "TransferSyntaxUID" not in data.file_meta:
        data.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    colours = data.PhotometricInterpretation
    is_jpeg = data.file_meta.TransferSyntaxUID in _LOSSY_JPEG
    if is_jpeg and data.SamplesPerPixel == 3 and data.BitsStored == 8:
        return _decode_colour_jpeg(data)
    values = pixel_array(data)
    if colours == "PALETTE COLOR":
        return apply_color_lut(values, data)
    if colours == "MONOCHROME1":  # The lowest value is white.
        return 2**data.BitsStored - 1 - values.astype(np.int64)
    return values


def _decode_colour_jpeg(data: pydicom.FileDataset) -> NDArray[Any]:
    """Decode an embedded JPEG to RGB.

    Its stream decides the colour space, as tags are often wrong.
    """
    image = JpegImageFile(io.BytesIO(get_frame(data.PixelData, 0, number_of_frames=1)))
    if image.size != (data.Columns, data.Rows):
        raise ValueError(f"its JPEG is {image.width} x {image.height} px, unlike its header")
    has_jfif, adobe = "jfif" in image.info, image.info.get("adobe_transform")
    named_rgb = bytes(layer[0] for layer in image.layer).upper() == b"RGB"
    if not has_jfif and (adobe == 0 or (adobe is None and named_rgb)):
        return np.asarray(image)
    image.draft("YCbCr", None)  # The planes come as they are stored.
    planes = np.asarray(image)
    sample = planes[::4, ::4].reshape(-1, 3).astype(np.float32)
    declared = (
        has_jfif
        or adobe == 1
        or get_sampling(image) > 0
        or data.PhotometricInterpretation.startswith("YBR")
    )
    # Where nothing says so: a retina has more Cr than Cb, and less blue than green.
    likely = declared or sample[:, 2].mean() >= sample[:, 1].mean()
    if likely and not named_rgb and _out_of_gamut(sample) < _MAX_OUT_OF_GAMUT:
        return convert_color_space(planes, "YBR_FULL", "RGB")
    return planes


def _out_of_gamut(ycbcr: NDArray[np.float32]) -> float:
    """Return the share of YCbCr pixels whose red or blue lies far outside the range of RGB."""
    red_and_blue = ycbcr[:, :1] + (ycbcr[:, [2, 1]] - 128) * [1.402, 1.772]
    return float((np.abs(red_and_blue - 127.5) > 127.5 + _GAMUT_MARGIN).any(axis=1).mean())
