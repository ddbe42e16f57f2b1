"""The data loader: from the image cache to batches on the device."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap

import numpy as np
import torch
from torch import Tensor

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.parallel import ordered_map
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.compression import compress_at_random
from fundusgraph.data.eyes import Eyes, Indices
from fundusgraph.data.images import Pixels
from fundusgraph.models import Batch, Findings
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.augmentation import Warp, augment


def steps_per_epoch(eyes: Eyes, batch_size: int) -> int:
    """The number of batches in an epoch, counting only eyes that have a view."""
    return math.ceil(len(eyes.trainable) / batch_size)


def training_batches(
    eyes: Eyes, recipe: Recipe, device: torch.device, seed: int
) -> Iterator[Batch]:
    """Yield one epoch of augmented batches.

    Each eye comes once, or with balanced sampling, as many are drawn with every grade equally
    likely.
    """
    generator = torch.Generator().manual_seed(seed)
    if recipe.view_dropout:
        eyes = drop_views(eyes, recipe.view_dropout, np.random.default_rng(seed))
    trainable = eyes.trainable
    if recipe.sampling == "balanced":
        labels = eyes.labels[trainable]
        weights = torch.from_numpy(1 / np.bincount(labels)[labels])
        draws = torch.multinomial(weights, len(labels), replacement=True, generator=generator)
    else:
        draws = torch.randperm(len(trainable), generator=generator)
    # Even batches: a last one of a single eye would give wild batch statistics.
    groups = np.array_split(trainable[draws.numpy()], steps_per_epoch(eyes, recipe.batch_size))
    rng = np.random.default_rng([seed, 1])
    if eyes.features:
        copies = rng.integers((recipe.cached_copies or 0) + 1, size=eyes.rows.shape)
        yield from _feature_batches(eyes, groups, copies, device)
        return
    chance = recipe.augmentation.compression
    compress = partial(compress_at_random, chance=chance, rng=rng) if chance else None
    for batch in _raw_batches(eyes, groups, device, compress):
        warp = Warp.draw(len(batch), eyes.rows.shape[1], recipe.augmentation, generator)
        images = augment(batch.images, recipe.augmentation, generator, warp)
        findings = batch.findings and batch.findings.moved(warp.inverse().to(device))
        masks = None if batch.masks is None else warp.apply(batch.masks.flatten(0, 1))
        yield _finished(batch, images, findings, masks)


def drop_views(eyes: Eyes, chance: float, rng: np.random.Generator) -> Eyes:
    """View dropout: keep one random view of each eye, and drop each other with `chance`."""
    return eyes.with_views((eyes.view_ranks(rng) == 0) | (rng.random(eyes.rows.shape) >= chance))


def evaluation_batches(eyes: Eyes, batch_size: int, device: torch.device) -> Iterator[Batch]:
    """Yield the eyes in order, without augmentation and without labels."""
    order = np.arange(len(eyes))
    groups = [order[start : start + batch_size] for start in range(0, len(eyes), batch_size)]
    if eyes.features:
        batches = _feature_batches(eyes, groups, np.zeros_like(eyes.rows), device)
        yield from (replace(batch, labels=None) for batch in batches)
        return
    for batch in _raw_batches(eyes, groups, device):
        images = batch.images.float().div_(255)
        yield _finished(replace(batch, labels=None), images, batch.findings, batch.masks)


def _finished(raw: Batch, images: Tensor, findings: Findings | None, masks: Tensor | None) -> Batch:
    """Put a raw batch into the layout that models take: channels first, and findings by eye."""
    by_eye = findings and findings.map(partial(_by_eye, raw.present))
    if masks is not None:
        shape = (*raw.present.shape, 1, *images.shape[2:4])
        masks = (masks / 255).clamp_(max=1).reshape(shape)
    return replace(raw, images=images.permute(0, 1, 4, 2, 3), findings=by_eye, masks=masks)


def _feature_batches(
    eyes: Eyes, groups: Sequence[Indices], copies: Indices, device: torch.device
) -> Iterator[Batch]:
    """Yield batches of cached backbone features. `copies` picks each view's augmented copy."""
    if eyes.masks is not None:
        raise ConfigError(
            "A model that takes lesion masks needs its pictures. Set its cached_copies to null."
        )
    for indices in groups:
        arrays = eyes.gather_features(indices, copies), eyes.rows[indices], eyes.labels[indices]
        features, rows, labels = (torch.from_numpy(array).to(device) for array in arrays)
        findings = None
        if eyes.findings is not None:
            findings = Findings.stack(eyes.gather_findings(indices))
            if eyes.moves and copies[indices].any():
                pairs = zip(rows.flatten().tolist(), copies[indices].ravel().tolist(), strict=True)
                findings = findings.moved(torch.from_numpy(np.stack([*starmap(eyes.moves, pairs)])))
            findings = findings.map(partial(_by_eye, rows))
        ids = tuple(eyes.ids[index] for index in indices)
        yield Batch(ids, features.permute(0, 1, 4, 2, 3), rows != ABSENT, labels, findings)


def _by_eye(rows: Tensor, tensor: Tensor) -> Tensor:
    return tensor.to(rows.device).unflatten(0, rows.shape)


def _raw_batches(
    eyes: Eyes,
    groups: Sequence[Indices],
    device: torch.device,
    change: Callable[[Pixels], Pixels] | None = None,
) -> Iterator[Batch]:
    """Yield batches with uint8, channels-last images and masks, and findings by photograph."""

    def read(indices: Indices) -> list[Tensor]:
        images, present = eyes.gather(indices)
        if change and present.any():
            images[present] = [change(picture) for picture in images[present]]
        tensors = [torch.from_numpy(x) for x in (images, present, eyes.labels[indices])]
        if eyes.masks is not None:
            tensors.append(torch.from_numpy(eyes.gather_masks(indices)[..., None]))
        if device.type != "cuda":
            return tensors
        with torch.cuda.device(device):  # A new thread would otherwise claim memory on GPU 0.
            return [tensor.pin_memory() for tensor in tensors]

    # A thread reads ahead, so that a GPU does not wait for the disk. Bytes cross to the device,
    # which is a quarter of the traffic of floats.
    for indices, tensors in zip(groups, ordered_map(read, groups, threads=1), strict=True):
        images, present, labels, *masks = (
            tensor.to(device, non_blocking=True) for tensor in tensors
        )
        findings = None
        if eyes.findings is not None:
            findings = Findings.stack(eyes.gather_findings(indices)).map(
                lambda tensor: tensor.to(device)
            )
        ids = tuple(eyes.ids[index] for index in indices)
        yield Batch(ids, images, present, labels, findings, *masks)
