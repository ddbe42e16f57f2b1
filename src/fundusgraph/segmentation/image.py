"""A decoded fundus photograph, and its masks in the frame of its prepared picture."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fundusgraph.core.errors import DataError
from fundusgraph.data.field import Box, Field
from fundusgraph.data.framing import Plane, frame_mask
from fundusgraph.data.images import ImageSource, Pixels, photograph_shape, read_photograph
from fundusgraph.data.masks import LESIONS, read_mask
from fundusgraph.data.preparation import cut_out, locate
from fundusgraph.segmentation.components import REFERENCE_SIZE, Mask
from fundusgraph.study.recipe import Preparation


@dataclass(frozen=True)
class FundusImage:
    """A decoded photograph, perhaps at a reduced size, with the camera's field located."""

    path: ImageSource
    pixels: Pixels
    field: Field
    crop: bool

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The height and width at full size."""
        return photograph_shape(self.path)

    @cached_property
    def box(self) -> Box:
        """The part of the photograph that its prepared picture shows, in fractions of its sides."""
        return cut_out(self.pixels, self.field, Preparation(8, self.crop)).box

    def framed(self, mask: Path, size: int) -> Mask:
        """Read a mask of this photograph, of any scale, into the frame of the prepared picture."""
        values = read_mask(mask)
        (height, width), (rows, columns) = self.shape, values.shape
        if abs(np.log(columns * height / (rows * width))) > 0.02:
            raise DataError(
                f"{mask} is {columns} x {rows} px, and its photograph {width} x {height}, which is "
                "another shape. A mask must cover the whole photograph, uncropped and upright."
            )
        return frame_mask(values, self.box, size) > 127

    def lesion_maps(self, masks: Mapping[str, Path]) -> Plane:
        """Read mask files as maps (types, size, size), to stand in for predicted probabilities."""
        size = min(REFERENCE_SIZE, max(self.shape))
        maps = np.zeros((len(LESIONS), size, size), np.float32)
        for kind, name in enumerate(LESIONS):
            if name in masks:
                maps[kind] = self.framed(masks[name], size)
        return maps


def load_image(path: ImageSource, crop: bool, size: int | None = None) -> FundusImage:
    """Decode a photograph and locate its field. With `size`, decode no more than that needs."""
    pixels = read_photograph(path, at_least=size and 2 * size)
    return FundusImage(path, pixels, locate(pixels, path, crop), crop)
