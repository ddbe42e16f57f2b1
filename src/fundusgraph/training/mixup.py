"""Mixup: training on blends of two eyes, with their labels blended alike."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from fundusgraph.core.errors import ConfigError
from fundusgraph.models import Batch


@dataclass(frozen=True)
class Mixup:
    """Eye i becomes `weight` of itself, and the rest of eye `partners[i]`, in all of its views."""

    partners: Tensor
    weight: float

    @classmethod
    def draw(cls, present: Tensor, beta: float) -> Self:
        """The weight is max(l, 1 - l) for l ~ Beta(beta, beta), so an eye stays mostly itself.

        Partners have the same views, so that no photograph is blended with a blank.
        """
        if not beta:
            return cls(torch.arange(len(present), device=present.device), 1.0)
        kinds = present.cpu().unique(dim=0, return_inverse=True)[1]
        shuffled = torch.randperm(len(kinds))
        partners = torch.empty_like(shuffled)
        partners[kinds.argsort(stable=True)] = shuffled[kinds[shuffled].argsort(stable=True)]
        drawn = float(torch.distributions.Beta(float(beta), float(beta)).sample())
        return cls(partners.to(present.device), max(drawn, 1 - drawn))

    def blend(self, by_eye: Tensor) -> Tensor:
        return by_eye.lerp(by_eye[self.partners], 1 - self.weight)

    def apply(self, batch: Batch) -> Batch:
        """Pictures and masks are blended. Labels stay each eye's own, and findings are dropped."""
        if batch.findings is not None and batch.masks is None:
            raise ConfigError(
                "The recipe's mixup blends pictures, but this model reads findings, which cannot "
                "be blended. Set mixup to 0 in its recipe."
            )
        masks = None if batch.masks is None else self.blend(batch.masks)
        return replace(batch, images=self.blend(batch.images), masks=masks, findings=None)
