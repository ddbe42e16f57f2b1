"""Lesion masks as an auxiliary target, for a model that trains on cached features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.core.progress import Progress
from fundusgraph.data.annotated import AnnotatedPhotograph
from fundusgraph.data.framing import frame_mask
from fundusgraph.data.masks import LESIONS, read_mask
from fundusgraph.data.preparation import prepare
from fundusgraph.models import Batch
from fundusgraph.models.backbones.patches import on_retina
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.features import FeatureCache, read_features
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.learner import GraderLearner

# A patch counts as a lesion from this many pixels, which is about a microaneurysm at 518 px.
_WHOLE_LESION = 3
# Annotated photographs are few, so each gets this many times the recipe's copies.
_MORE_COPIES = 2


@dataclass(frozen=True)
class LesionTarget:
    """A file of cached `features`, and its lesion targets (rows, columns, types) in [0, 1]."""

    features: Path
    patches: Tensor


def lesion_targets(
    photographs: Sequence[AnnotatedPhotograph], cache: FeatureCache, recipe: Recipe
) -> list[LesionTarget]:
    """Cache the annotated photographs' features, and pool their masks to the grid of patches."""
    size, targets = recipe.preparation.size, []
    for photograph in Progress("Encoding masks", len(photographs)).counting(photographs):
        prepared = prepare(photograph.path, recipe.preparation)
        masks = np.zeros((1, size, size, len(LESIONS)), np.uint8)
        for name, file in photograph.masks.items():
            masks[0, ..., LESIONS.index(name)] = frame_mask(read_mask(file), prepared.box, size)
        for copy in range(_MORE_COPIES * (recipe.cached_copies or 0) + 1):
            path = cache.path(prepared.pixels, copy)
            moved = cache.warp(prepared.pixels, copy).apply(torch.from_numpy(masks))[0] / 255
            areas = functional.avg_pool2d(moved.permute(2, 0, 1), cache.patch, divisor_override=1)
            targets.append(
                LesionTarget(path, (areas / _WHOLE_LESION).clamp(max=1).permute(1, 2, 0))
            )
    return targets


class LesionLearner(GraderLearner):
    """Adds to each step a loss on the lesion mask of one random annotated photograph."""

    model: FrozenModel

    def __init__(
        self,
        model: FrozenModel,
        recipe: Recipe,
        hardware: Hardware,
        targets: Sequence[LesionTarget],
    ) -> None:
        super().__init__(model, recipe, hardware)
        self._targets = targets

    def _compute_gradients(self, batch: Batch) -> dict[str, Tensor]:
        values = super()._compute_gradients(batch)
        target = self._targets[int(torch.randint(len(self._targets), ()))]
        device = self.hardware.device
        features = torch.from_numpy(read_features(target.features)).to(device)
        retina = on_retina(features)
        logits = self.model.lesion_logits(features[None])[0][retina]
        truth = target.patches.to(device)[retina].reshape(-1, 1, len(LESIONS)).expand_as(logits)
        loss = self.recipe.lesion_weight * functional.binary_cross_entropy_with_logits(
            logits, truth
        )
        self.scaler.scale(loss).backward()
        return {**values, "loss": values["loss"] + loss.detach(), "lesion_loss": loss.detach()}
