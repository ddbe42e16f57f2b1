"""The segmenters' findings for a batch. Units are those of `fundusgraph.data.findings`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fundusgraph.data.findings import LESION, Detections

Change = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Landmark:
    """The optic disc or the fovea of each photograph.

    Shapes, where ... is (photographs,) or (eyes, views):
        found, diameter, confidence: (...)
        position:                    (..., 2)
    """

    found: Tensor
    position: Tensor
    diameter: Tensor
    confidence: Tensor

    def map(self, change: Change) -> Self:
        return type(self)(*map(change, vars(self).values()))


@dataclass(frozen=True)
class Lesions:
    """The lesions of each photograph, padded to the largest number in the batch.

    Shapes:
        present, type, area, confidence: (..., slots)
        position:                        (..., slots, 2)
    """

    present: Tensor
    type: Tensor
    position: Tensor
    area: Tensor
    confidence: Tensor

    def map(self, change: Change) -> Self:
        return self.__class__(*map(change, vars(self).values()))


@dataclass(frozen=True)
class Findings:
    """The disc, fovea and lesions that the segmenters detected, as tensors."""

    disc: Landmark
    fovea: Landmark
    lesions: Lesions

    @classmethod
    def stack(cls, photographs: Sequence[Detections]) -> Self:
        """Collate photographs' findings into tensors with the leading shape (photographs,)."""
        counts = np.array([len(found.lesions) for found in photographs])
        present = np.arange(max(1, counts.max())) < counts[:, None]
        rows = np.zeros(present.shape, LESION)
        rows[present] = np.concatenate([found.lesions for found in photographs])
        discs = np.stack([found.disc for found in photographs])
        foveae = np.stack([found.fovea for found in photographs])
        disc, fovea, lesions = (
            {name: torch.from_numpy(table[name].copy()) for name in table.dtype.names or ()}
            for table in (discs, foveae, rows)
        )
        lesions |= {"present": torch.from_numpy(present), "type": lesions["type"].long()}
        return cls(Landmark(**disc), Landmark(**fovea), Lesions(**lesions))

    def map(self, change: Change) -> Self:
        """Apply one change, such as indexing or a move to a device, to every tensor."""
        return type(self)(self.disc.map(change), self.fovea.map(change), self.lesions.map(change))

    def moved(self, matrix: Tensor) -> Self:
        """Apply affine transforms (photographs, 2, 3). Findings that leave the picture are lost."""
        linear, shift = matrix[:, :, :2], matrix[:, None, :, 2]
        growth = (linear[:, 0, 0] * linear[:, 1, 1] - linear[:, 0, 1] * linear[:, 1, 0]).abs()

        def move(points: Tensor) -> tuple[Tensor, Tensor]:
            points = points @ linear.mT + shift
            return points, ((points >= 0) & (points <= 1)).all(dim=2)

        def landmark(old: Landmark) -> Landmark:
            position, inside = (part[:, 0] for part in move(old.position[:, None]))
            diameter = old.diameter * growth.sqrt()
            return Landmark(old.found & inside, position, diameter, old.confidence)

        old = self.lesions
        position, inside = move(old.position)
        area = old.area * growth[:, None]
        lesions = replace(old, present=old.present & inside, position=position, area=area)
        return type(self)(landmark(self.disc), landmark(self.fovea), lesions)
