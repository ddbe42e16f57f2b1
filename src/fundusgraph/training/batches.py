"""From the image cache to batches on the device."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from fundusgraph.core.parallel import ordered_map
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes, Indices
from fundusgraph.models import Batch
from fundusgraph.study.specs import Recipe
from fundusgraph.training.augmentation import augment


def steps_per_epoch(eyes: Eyes, batch_size: int) -> int:
    return math.ceil(len(_learnable(eyes)) / batch_size)


def training_batches(
    eyes: Eyes, recipe: Recipe, device: torch.device, seed: int
) -> Iterator[Batch]:
    """One epoch: every eye once, shuffled and augmented."""
    generator = torch.Generator().manual_seed(seed)
    learnable = _learnable(eyes)
    order = learnable[torch.randperm(len(learnable), generator=generator).numpy()]
    # Even batches: a last one of a single eye would give wild batch statistics.
    groups = np.array_split(order, steps_per_epoch(eyes, recipe.batch_size))
    return _batches(
        eyes, groups, device, lambda x: augment(x, recipe.augmentation, generator), labelled=True
    )


def evaluation_batches(eyes: Eyes, batch_size: int, device: torch.device) -> Iterator[Batch]:
    """In order, as they are, and without their labels."""
    order = np.arange(len(eyes))
    groups = [order[start : start + batch_size] for start in range(0, len(eyes), batch_size)]
    return _batches(eyes, groups, device, lambda x: x.float().div_(255), labelled=False)


def _learnable(eyes: Eyes) -> Indices:
    """A model of one view has nothing to learn from an eye that lacks it."""
    return np.flatnonzero((eyes.rows != ABSENT).any(axis=1))


def _batches(
    eyes: Eyes,
    groups: Sequence[Indices],
    device: torch.device,
    to_float: Callable[[Tensor], Tensor],
    labelled: bool,
) -> Iterator[Batch]:
    def read(indices: Indices) -> list[Tensor]:
        tensors = [torch.from_numpy(x) for x in (*eyes.gather(indices), eyes.labels[indices])]
        if device.type != "cuda":
            return tensors
        with torch.cuda.device(device):  # A new thread would otherwise claim memory on GPU 0.
            return [tensor.pin_memory() for tensor in tensors]

    # A thread reads ahead, so that a GPU does not wait for the disk. Bytes cross to the device,
    # which is a quarter of the traffic of floats.
    for indices, tensors in zip(groups, ordered_map(read, groups, threads=1), strict=True):
        images, present, labels = (tensor.to(device, non_blocking=True) for tensor in tensors)
        yield Batch(
            ids=tuple(eyes.ids[index] for index in indices),
            images=to_float(images).permute(0, 1, 4, 2, 3),
            present=present,
            labels=labels if labelled else None,
        )
