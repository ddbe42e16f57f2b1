"""The learner of segmenters, and their losses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.core.hashing import short_digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.models.transfer import StagedUpload, upload
from fundusgraph.segmentation.examples import Example
from fundusgraph.segmentation.sampling import Sampler, Samples
from fundusgraph.segmentation.scoring import validation_scores
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.training.augmentation import ColourJitter
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.loop import Learner
from fundusgraph.training.optimisation import (
    build_optimiser,
    restore_optimiser,
    update,
)

_FOCAL_ALPHA = 0.25
# Each thread that draws holds a batch, which for the paper's lesion segmenter is 176 MB.
_MOST_DRAWING_THREADS = 8


@dataclass(frozen=True)
class SegmentationBatch:
    """Augmented pictures (n, 3, side, side) and their targets (n, structures, side, side)."""

    pictures: Tensor
    targets: Tensor

    def __len__(self) -> int:
        return len(self.pictures)


class SegmenterLearner(Learner[Sequence[Example], SegmentationBatch]):
    """Trains a segmenter in place. The last epoch is kept, as validation sets here are tiny."""

    logs_rate = False

    def __init__(self, segmenter: Segmenter, hardware: Hardware) -> None:
        self.segmenter, self.spec, self.recipe = segmenter, segmenter.spec, segmenter.spec.recipe
        self.network, self.hardware = hardware.place(segmenter.network), hardware
        self.network.encoder.requires_grad_(not self.spec.encoder_of)
        self.optimiser, self.scaler = build_optimiser(self.network, self.recipe), hardware.scaler()

    def steps_per_epoch(self, data: Sequence[Example]) -> int:
        return math.ceil((self.spec.method.samples or len(data)) / self.recipe.batch_size)

    def start_epoch(
        self, data: Sequence[Example], epoch: int, seed: int
    ) -> Iterator[SegmentationBatch]:
        seed = int(short_digest([seed, epoch, self.spec.task]), 16)
        torch.manual_seed(seed)
        self.network.train().encoder.train(not self.spec.encoder_of)
        return self._batches(Sampler(data, self.spec), self.steps_per_epoch(data), seed)

    def step(self, batch: SegmentationBatch, rate: float) -> dict[str, float]:
        recipe = self.recipe
        self.optimiser.zero_grad()
        size, losses = recipe.micro_batch_size or recipe.batch_size, []
        for part, targets in zip(
            batch.pictures.split(size), batch.targets.split(size), strict=True
        ):
            with self.hardware.autocast():
                logits = self.network(part)
            loss = segmentation_loss(self.spec.method.loss, logits, targets, recipe.focal_gamma)
            loss = loss * len(part) / len(batch)
            self.scaler.scale(loss).backward()
            losses.append(loss.detach())
        # One transfer, as each makes the host wait for the GPU.
        total = sum(torch.stack(losses).tolist())
        if math.isfinite(total):
            update(self.optimiser, self.scaler, rate, recipe.clip_norm)
        return {"loss": total}

    def validate(self, data: Sequence[Example]) -> dict[str, float | None]:
        return validation_scores(self.segmenter, data)

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        restore_optimiser(self.optimiser, self.scaler, state)

    def _batches(self, sampler: Sampler, steps: int, seed: int) -> Iterator[SegmentationBatch]:
        recipe, device = self.recipe, self.hardware.device

        def draw(step: int) -> StagedUpload[Samples]:
            # Each step has its own generator, so the number of threads changes no draw.
            rng = np.random.default_rng([seed, step])
            return StagedUpload(sampler.batch(recipe.batch_size, rng), device)

        threads = min(torch.get_num_threads(), _MOST_DRAWING_THREADS)
        generator = torch.Generator().manual_seed(seed)
        for staged in ordered_map(draw, range(steps), threads, ahead=1):
            samples = staged.send()
            colours = ColourJitter.draw(recipe.batch_size, recipe.augmentation, generator)
            # With the background at 0, a change of brightness is one of a lesion's contrast.
            jittered = upload(colours, device).apply(samples.pictures.float() - sampler.background)
            pictures = (jittered + sampler.background / 255).clamp_(0, 1)
            targets = sampler.targets(samples)
            yield SegmentationBatch(pictures.permute(0, 3, 1, 2), targets.permute(0, 3, 1, 2))


def segmentation_loss(name: str, logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    """The loss `name` of logits (n, structures, height, width): bce_dice, focal_dice or bce_mse.

    Targets have the same shape and run from 0 to 1. NaN marks a pixel whose truth is not known.
    """
    known = ~targets.isnan()
    logits, targets = logits.float(), targets.nan_to_num()
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none") * known
    p = logits.sigmoid() * known
    if name == "bce_mse":
        return (entropy + (p - targets) ** 2).mean()
    if name == "focal_dice":
        wrong = (p + targets - 2 * p * targets).clamp_min(1e-12)
        alpha = _FOCAL_ALPHA * targets + (1 - _FOCAL_ALPHA) * (1 - targets)
        return (alpha * wrong**gamma * entropy).mean() + _dice(p * targets, p + targets, (2, 3))
    # Over the batch, as most patches lack most structures. With squares, the loss is least where
    # the prediction equals a soft target, so this serves for a heat map too.
    return entropy.mean() + _dice(p * targets, p**2 + targets**2, (0, 2, 3))


def _dice(overlap: Tensor, total: Tensor, over: tuple[int, ...]) -> Tensor:
    """The soft Dice loss, with sums over the axes `over`."""
    return 1 - ((2 * overlap.sum(over) + 1) / (total.sum(over) + 1)).mean()
