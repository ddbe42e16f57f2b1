"""Merging the lesions of all views of an eye onto one map, on the CPU. Nothing here is learnt."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fundusgraph.data.masks import LESIONS
from fundusgraph.models.findings import Findings, Landmark, Lesions
from fundusgraph.models.paragraph.frame import DiscFrame

QUADRANTS = 4
# In disc diameters. The fovea lies near 2.5; a shadow that passes for it can lie anywhere.
_FOVEA_RANGE = (1.5, 5.0)
# A fovea that is less sure than this share of the eye's surest gives a worse direction than that.
_LEAST_SHARE = 0.5
# In disc diameters: how far two views' frames may disagree.
TOLERANCE = 0.15

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Pooling:
    """Sums and weighted means over the lesions that were merged into each of an eye's `slots`.

    Shapes:
        source:  (lesions,), each lesion's cell in the flattened (eyes, views, slots)
        target:  (lesions,), its cell in the flattened (eyes, merged slots)
        weights: (eyes, views, slots, 1)
    """

    source: Tensor
    target: Tensor
    weights: Tensor
    slots: int

    @classmethod
    def of(cls, slot: Tensor, weights: Tensor) -> Self:
        """From an `EyeMap`'s `slot`, and a weight for each of its cells."""
        source, slots = (slot >= 0).flatten().nonzero()[:, 0], max(1, int(slot.max()) + 1)
        target = slot + slots * torch.arange(len(slot))[:, None, None]
        return cls(source, target.flatten()[source], weights[..., None].clamp_min(1e-6), slots)

    def sum(self, values: Tensor) -> Tensor:
        """From (eyes, views, slots, width) to (eyes, merged slots, width)."""
        total = values.new_zeros(len(values) * self.slots, values.shape[3])
        lesions = values.flatten(0, 2).index_select(0, self.source)
        return total.index_add_(0, self.target, lesions).unflatten(0, (-1, self.slots))

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values * self.weights) / self.sum(self.weights).clamp_min(1e-6)


@dataclass(frozen=True)
class EyeMap:
    """The findings of one imagined photograph of the whole eye.

    Its disc lies at (0, 0) and has the diameter 1, and its fovea lies to the right. A lesion from
    a view without the disc is unplaced: its position is NaN, and its area 0.

    Shapes:
        findings: (eyes, ...)
        frames:   (eyes * views, ...)
        centres:  (eyes, views, 2), where each view's middle lies; NaN without the disc
        slot:     (eyes, views, slots), where each view's lesion went; -1 for padding
    """

    findings: Findings
    frames: DiscFrame
    centres: Tensor
    slot: Tensor


def map_eye(findings: Findings, present: Tensor, merging: bool = True) -> EyeMap:
    """Merge findings (eyes, views, ...), so that a lesion that several views show becomes one.

    It is then false only if each view is wrong: its confidence is 1 - prod(1 - c).
    """
    found, anchored = findings.lesions, findings.disc.found & present
    frames = view_frames(findings, anchored)
    diameter = frames.diameter.view(*present.shape, 1)

    def place(points: Tensor) -> Tensor:
        # The disc frame is a mirror image, which a picture must not be.
        located = frames.locate(points.flatten(0, 1)) * points.new_tensor([1, -1])
        return located.view(points.shape).where(anchored[..., None, None], torch.nan)

    real, position = found.present & present[..., None], place(found.position)
    area = (found.area / diameter**2).where(anchored[..., None], 0)
    slot = _slots(real, position.where(real[..., None] & merging, torch.nan), area, found.type)
    sure = found.confidence
    pooling = Pooling.of(slot, sure)
    means = pooling.mean(torch.cat([position, area[..., None], found.type[..., None]], 3))
    lesions = Lesions(
        present=pooling.sum(real[..., None].float())[..., 0] > 0,
        type=means[..., 3].round().long(),
        position=means[..., :2],
        area=means[..., 2],
        confidence=-pooling.sum(torch.log1p(-sure.clamp(max=1))[..., None])[..., 0].expm1(),
    )
    centres = place(torch.full_like(found.position[:, :, :1], 0.5))[:, :, 0]
    return EyeMap(Findings(*_landmarks(frames, anchored), lesions), frames, centres, slot)


def quadrant_counts(lesions: Lesions) -> Tensor:
    """(eyes, QUADRANTS + 1, types): the lesions in each quadrant about the disc, then the unplaced.

    The first two are temporal, that is on the fovea's side. In each pair, y < 0 comes first.
    """
    x, y = lesions.position.unbind(2)
    quadrant = (2 * (x < 0) + (y >= 0)).where(x.isfinite(), QUADRANTS)
    cells = functional.one_hot(
        quadrant * len(LESIONS) + lesions.type, (QUADRANTS + 1) * len(LESIONS)
    )
    return (cells * lesions.present[..., None]).sum(dim=1).unflatten(1, (-1, len(LESIONS)))


def _slots(real: Tensor, position: Tensor, area: Tensor, kind: Tensor) -> Tensor:
    radius, slot = (area / math.pi).sqrt(), torch.full(real.shape, -1)
    for eye, real_slots in enumerate(real):
        parts = (
            position[eye][real_slots],
            radius[eye][real_slots],
            kind[eye][real_slots],
            real_slots.nonzero()[:, 0],
        )
        slot[eye][real_slots] = torch.from_numpy(match(*(part.numpy() for part in parts)))
    return slot


def _landmarks(frames: DiscFrame, anchored: Tensor) -> tuple[Landmark, Landmark]:
    reach = frames.fovea_distance.view_as(anchored)[:, 0]
    sure = frames.confidence.view_as(anchored).amax(dim=1)
    zero, one = torch.zeros_like(reach), torch.ones_like(reach)
    # The disc counts as found even where no view shows it, or its frame would fall back.
    disc = Landmark(one.bool(), torch.stack([zero, zero], dim=1), one, sure)
    return disc, Landmark(reach > 0, torch.stack([reach, zero], dim=1), zero, sure)


def view_frames(findings: Findings, anchored: Tensor) -> DiscFrame:
    """A disc frame for each photograph of (eyes, views). Only `anchored` ones show the disc.

    Each has its own disc as origin. All share the eye's largest diameter, as haze makes a disc
    come out too small. One without a credible fovea takes the others' mean direction, which holds
    if the camera was not turned between them. If no view has one, u points to the right.
    """
    disc, fovea = findings.disc, findings.fovea
    diameter = disc.diameter.where(anchored, 0).amax(dim=1, keepdim=True)
    diameter = diameter.where(diameter > 0, 1)
    towards = (fovea.position - disc.position) / diameter[..., None]
    distance = towards.norm(dim=2)
    credible = (distance >= _FOVEA_RANGE[0]) & (distance <= _FOVEA_RANGE[1])
    trust = fovea.confidence.where(anchored & fovea.found & credible, 0)
    aimed = (trust > 0) & (trust >= _LEAST_SHARE * trust.amax(dim=1, keepdim=True))

    weights = functional.normalize(trust * aimed, p=1, dim=1)
    direction = functional.normalize(towards, dim=2).where(aimed[..., None], 0)
    shared = (weights[..., None] * direction).sum(dim=1, keepdim=True)
    length = shared.norm(dim=2, keepdim=True)
    shared = torch.where(length > 1e-3, shared / length, shared.new_tensor([1, 0]))
    reach = (weights * distance.where(aimed, 0)).sum(dim=1, keepdim=True)
    return DiscFrame(
        origin=disc.position.flatten(0, 1),
        axis=direction.where(aimed[..., None], shared).flatten(0, 1),
        diameter=diameter.expand_as(distance).flatten(),
        fovea_distance=reach.expand_as(distance).flatten(),
        confidence=disc.confidence.where(anchored, 0).flatten(),
    )


def match(
    places: NDArray[np.float32], radii: NDArray[np.float32], types: Integers, views: Integers
) -> Integers:
    """Group the lesions of one eye that are the same lesion in different views.

    Groups are numbered from 0, and a place that is NaN matches nothing. Two lesions can match if
    they have the same type, and their centres are within `TOLERANCE` plus the larger radius. The
    nearest pairs are joined first, and no group takes two from one view.
    """
    points = places[:, 0] + 1j * places[:, 1]
    first, second = np.nonzero((types[:, None] == types) & (views[:, None] < views))
    distance = np.abs(points[first] - points[second])
    near = distance <= TOLERANCE + np.maximum(radii[first], radii[second])
    first, second, distance = first[near], second[near], distance[near]
    # Ties go by place, so that the order of the views decides nothing.
    middle = points[first] + points[second]
    order = np.lexsort((middle.imag, middle.real, distance))

    groups = np.arange(len(points))
    seen_in = [{view} for view in views.tolist()]
    for one, other in zip(first[order], second[order], strict=True):
        kept, joined = groups[one], groups[other]
        if seen_in[kept].isdisjoint(seen_in[joined]):
            seen_in[kept] |= seen_in[joined]
            groups[groups == joined] = kept
    return np.unique(groups, return_inverse=True)[1]
