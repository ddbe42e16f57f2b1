"""A photograph that is being segmented, and its own masks in the same frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fundusgraph.core.errors import DataError
from fundusgraph.data.field import Box, Field
from fundusgraph.data.framing import Plane, frame_mask
from fundusgraph.data.images import Pixels, photograph_shape, read_photograph
from fundusgraph.data.masks import LESIONS, read_mask
from fundusgraph.data.preparation import cut_out, locate
from fundusgraph.segmentation.components import REFERENCE_SIZE, Mask
from fundusgraph.study.specs import Preparation


@dataclass(frozen=True)
class Shot:
    """A decoded photograph, perhaps at a fraction of its size, and its field."""

    path: Path
    pixels: Pixels
    field: Field
    crop: bool

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The height and width at full size."""
        return photograph_shape(self.path)

    @cached_property
    def box(self) -> Box:
        return cut_out(self.pixels, self.field, Preparation(8, self.crop)).box

    def framed(self, mask: Path, size: int) -> Mask:
        """A mask of this photograph, at any scale, in the frame of its prepared picture."""
        values = read_mask(mask)
        (height, width), (rows, columns) = self.shape, values.shape
        if abs(np.log(columns * height / (rows * width))) > 0.02:
            raise DataError(
                f"{mask} is {columns} x {rows} px, and its photograph {width} x {height}, which is "
                "another shape. A mask must cover the whole photograph, uncropped and upright."
            )
        return frame_mask(values, self.box, size) > 127

    def lesion_maps(self, masks: Mapping[str, Path]) -> Plane:
        """True masks in place of a segmenter's probabilities."""
        size = min(REFERENCE_SIZE, max(self.shape))
        maps = np.zeros((len(LESIONS), size, size), np.float32)
        for kind, name in enumerate(LESIONS):
            if name in masks:
                maps[kind] = self.framed(masks[name], size)
        return maps


def take_shot(path: Path, crop: bool, size: int | None = None) -> Shot:
    """With `size`, decoded no larger than a picture of that size needs."""
    pixels = read_photograph(path, at_least=size and 2 * size)
    return Shot(path, pixels, locate(pixels, path, crop), crop)
