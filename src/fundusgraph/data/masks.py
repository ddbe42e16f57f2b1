"""Reading a mask, in any of the ways in which publishers store one."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from fundusgraph.core.formats import StrPath
from fundusgraph.data.images import opened

LESIONS = ("microaneurysms", "haemorrhages", "hard_exudates", "soft_exudates")
# IDRiD's abbreviations, which the field uses.
CODES = dict(zip((*LESIONS, "disc"), ("MA", "HE", "EX", "SE", "OD"), strict=True))


def read_mask(path: StrPath) -> NDArray[np.bool_]:
    """Read a mask file as a boolean array (height, width) that is true on the structure.

    The brightest channel counts, as red turns into a dark grey, and alpha does not, as it is opaque
    everywhere. A mask of one value beside 0 is that value; any other is cut at half scale.

    Args:
        path: A picture file of any mode and depth.

    Example:
        area = read_mask("IDRiD_01_EX.tif").sum()
    """
    with opened(Path(path)) as stored:
        image = ImageOps.exif_transpose(stored)
        deep = image.mode.startswith(("I", "F"))
        values = np.asarray(image if deep or image.mode == "L" else image.convert("RGB"))
    if values.ndim == 3:
        values = np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])
    marked, peak = values > 0, values.max()
    if (values[marked] == peak).all():
        return marked
    return values > (peak / 2 if deep else 127)
