"""Phantom pictures in memory, on which segmenters and generators are tried without any dataset."""

from functools import cache

import cv2
import numpy as np

from fundusgraph.data.images import Pixels
from fundusgraph.data.phantom.anatomy import LESION_TYPES, grow_eye
from fundusgraph.data.phantom.camera import MASK_VALUES, PhantomView, photograph
from fundusgraph.segmentation.examples import Example
from fundusgraph.study.specs import SegmenterSpec

_DRAWN_SIZE = 256


def phantom_pictures(size: int) -> Pixels:
    """A phantom of each grade, as uint8 (5, size, size, 3)."""
    return np.stack([cv2.resize(view.pixels, (size, size)) for view in _views()])


def phantom_examples(spec: SegmenterSpec) -> list[Example]:
    """The same phantoms with their true masks and landmarks, to train this segmenter on."""
    size, examples = spec.recipe.preparation.size, []
    values = [MASK_VALUES[name] for name in (LESION_TYPES if spec.task == "lesions" else ["disc"])]
    # The worst grade comes first, so that even a single example shows lesions.
    for view, picture in zip(_views()[::-1], phantom_pictures(size)[::-1], strict=True):
        labels = cv2.resize(view.mask, (size, size), interpolation=cv2.INTER_NEAREST)
        inside = labels[..., None] == values
        masks = None if spec.task == "fovea" else (255 * inside).astype(np.uint8)
        centres = {"disc": view.disc / _DRAWN_SIZE, "fovea": view.fovea / _DRAWN_SIZE}
        spots = [np.argwhere(plane.T) for plane in np.moveaxis(inside, 2, 0)]
        examples.append(Example(picture, masks, centres, spots, inside.sum(axis=(0, 1))))
    return examples


@cache
def _views() -> list[PhantomView]:
    rng = np.random.default_rng(0)
    return [photograph(grow_eye(rng, grade, 1, False), 0, _DRAWN_SIZE, rng) for grade in range(5)]
