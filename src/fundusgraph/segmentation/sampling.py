"""Sampling a segmenter's training pictures: patches near lesions, or shifted whole views."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fundusgraph.data.compression import compress_at_random
from fundusgraph.data.images import Pixels
from fundusgraph.segmentation.components import REFERENCE_SIZE
from fundusgraph.segmentation.examples import Example
from fundusgraph.segmentation.lighting import NEUTRAL
from fundusgraph.study.specs import SegmenterSpec

_NEAR_LESION = 0.65
# Of the patches that are not near a lesion.
_FROM_HEALTHY = 0.6
_BACKFILLED = 0.75
# Of the side: a faded landmark is gone within the first distance, and untouched beyond the second.
_FADE = (0.11, 0.17)
# Of the typical radius: around a marked centre, this much is surely disc, and beyond that none is.
_SURELY_DISC, _SURELY_NOT = 0.6, 1.5


class Samples(NamedTuple):
    """Drawn pictures with what their targets are made from, as they cross to the device.

    Shapes:
        pictures: (n, side, side, 3) bytes
        masks:    (n, side, side, structures) bytes
        marks:    (n, 3), the x, y and zoom of a landmark that has only a centre, and else NaN;
                  None if all have masks
    """

    pictures: Tensor
    masks: Tensor
    marks: Tensor | None


class Sampler:
    """Draws randomly warped pictures and their targets from a segmenter's examples."""

    def __init__(self, examples: Sequence[Example], spec: SegmenterSpec) -> None:
        self._examples, self._spec = examples, spec
        self._size = spec.recipe.preparation.size
        self._side = spec.method.patch or self._size
        self.background = NEUTRAL if spec.method.even_lighting else 0
        # The root is a middle way between a few crowded photographs and many near-empty ones.
        self._richness = np.sqrt([example.areas for example in examples])
        masked = np.array([example.masks is not None for example in examples])
        # Masks alone show an outline, so they get half of the draws, however few they are.
        self._chances = 1 / np.where(masked, masked.sum(), (~masked).sum())
        healthy = ~self._richness.any(axis=1)
        if spec.method.healthy and healthy.any():
            diseased = (1 - _FROM_HEALTHY) / max((~healthy).sum(), 1)
            self._chances = np.where(healthy, _FROM_HEALTHY / healthy.sum(), diseased)
        areas = [example.areas[0] for example in examples if example.areas[0]]
        self._disc_radius = math.sqrt(np.median(areas) / math.pi) if areas else 0.0
        self._y, self._x = np.mgrid[: self._side, : self._side].astype(np.float32)
        # The aperture moves with the camera, and can leave a landmark out of view.
        self._has_aperture = spec.recipe.preparation.crop and not spec.method.patch
        self._outside = self._beyond_aperture(torch.arange(self._side)).numpy()

    def batch(self, count: int, rng: np.random.Generator) -> Samples:
        """Draw a batch on the CPU. It depends on `rng` alone, so threads may draw side by side."""
        drawn = zip(*(self._draw(rng) for _ in range(count)), strict=True)
        pictures, masks, marks = (torch.from_numpy(np.stack(arrays)) for arrays in drawn)
        return Samples(pictures, masks, None if marks.isnan().all() else marks)

    def targets(self, samples: Samples) -> Tensor:
        """The targets (n, side, side, structures), from 0 to 1, and NaN where none is known.

        They are computed on the samples' device, as floats would be most of a batch's traffic.
        """
        targets = samples.masks.float().div_(255)
        if samples.marks is None:
            return targets
        axis = torch.arange(self._side, device=targets.device)
        x, y, zoom = samples.marks[..., None, None].unbind(1)
        around = self._around(torch.hypot(axis - x, axis[:, None] - y), zoom)
        if self._has_aperture:
            around.masked_fill_(self._beyond_aperture(axis), 0)
        return targets.where(zoom.isnan()[..., None], around[..., None])

    def _beyond_aperture(self, axis: Tensor) -> Tensor:
        squares = (axis - (self._side - 1) / 2).square()
        return (squares + squares[:, None]).sqrt() > 0.49 * self._side

    def _draw(self, rng: np.random.Generator) -> tuple[Pixels, Pixels, NDArray[np.float32]]:
        example, aim = self._aim(rng)
        settings = self._spec.recipe.augmentation
        angle = math.radians(rng.uniform(-1, 1) * settings.rotation)
        zoom = (1 + settings.zoom) ** rng.uniform(-1, 1)
        signs = rng.choice([-1, 1], (2, 1)) if settings.flip else 1
        cos, sin = math.cos(angle), math.sin(angle)
        linear = zoom * signs * np.array([[cos, -sin], [sin, cos]])
        matrix = np.column_stack([linear, (self._side - 1) / 2 - linear @ aim])
        shape, fill = (self._side, self._side), (self.background,) * 3
        picture = np.asarray(cv2.warpAffine(example.picture, matrix, shape, borderValue=fill))
        picture = compress_at_random(np.asarray(picture, np.uint8), settings.compression, rng)
        mark = np.full(3, np.nan, np.float32)
        if example.masks is not None:
            masks = np.asarray(cv2.warpAffine(example.masks, matrix, shape)).reshape(*shape, -1)
        else:
            masks = np.zeros((*shape, 1), np.uint8)
            mark[:] = *matrix @ [*(example.centres[self._spec.task] * self._size - 0.5), 1], zoom
        seamless = self._spec.method.even_lighting and self._spec.task != "lesions"
        if seamless and rng.random() < _BACKFILLED:
            empty = (picture == NEUTRAL).all(axis=2, keepdims=True)
            picture = np.where(empty, self._other_retina(rng), picture)
        if self._has_aperture:
            picture[self._outside], masks[self._outside] = self.background, 0
        return np.asarray(picture, dtype=np.uint8), np.asarray(masks, dtype=np.uint8), mark

    def _other_retina(self, rng: np.random.Generator) -> Pixels:
        """A background: another picture, rotated, with its landmarks faded out.

        A shifted camera sees retina beyond the annotated field. Were that left blank, the network
        would learn that the fovea lies in the middle of whatever is shown.
        """
        other = self._examples[int(rng.integers(len(self._examples)))]
        contrast = other.picture.astype(np.float32) - NEUTRAL
        for x, y in other.centres.values():
            distance = np.hypot(self._x / self._size - x, self._y / self._size - y)
            contrast *= np.interp(distance, _FADE, (0, 1))[..., None]
        turn = cv2.getRotationMatrix2D((self._size / 2,) * 2, rng.uniform(0, 360), 1.2)
        turned = np.asarray(cv2.warpAffine(contrast, turn, (self._size,) * 2))
        return np.rint(turned + NEUTRAL).astype(np.uint8)

    def _aim(self, rng: np.random.Generator) -> tuple[Example, NDArray[np.float64]]:
        """Choose an example, and the pixel on which to centre the sample."""
        middle, seen = (self._size - 1) / 2, np.flatnonzero(self._richness.any(axis=0))
        if not self._spec.method.patch:
            # Small shifts are the more common, as are photographs aimed like the annotated ones.
            reach = self._spec.recipe.augmentation.shift * self._size * rng.random()
        elif len(seen) and rng.random() < _NEAR_LESION:
            structure = rng.choice(seen)
            example = self._pick(self._richness[:, structure], rng)
            spot = rng.choice(example.spots[structure])
            return example, spot + rng.uniform(-0.4, 0.4, 2) * self._side
        else:
            reach = middle * math.sqrt(rng.random())
        heading = rng.uniform(0, 2 * math.pi)
        aim = middle + reach * np.array([math.cos(heading), math.sin(heading)])
        return self._pick(self._chances, rng), aim

    def _pick(self, weights: NDArray[np.float64], rng: np.random.Generator) -> Example:
        return self._examples[rng.choice(len(weights), p=weights / weights.sum())]

    def _around(self, distance: Tensor, zoom: Tensor) -> Tensor:
        """The target for a landmark of which only the centre is known."""
        if self._spec.task == "fovea":
            sigma = self._spec.method.sigma * self._size / REFERENCE_SIZE
            return torch.exp(-((distance / sigma) ** 2) / 2)
        radii = distance / (zoom * self._disc_radius)
        return torch.where(radii < _SURELY_DISC, 1, torch.where(radii < _SURELY_NOT, torch.nan, 0))
