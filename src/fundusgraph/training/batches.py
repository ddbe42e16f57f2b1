"""The data loader: from the image cache to batches on the device.

A thread reads and draws ahead, so that a GPU does not wait for the disk. Each batch then crosses to
the device in one transfer, with its pictures as bytes, which is a quarter of the traffic of floats.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.parallel import ordered_map
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.compression import compress_at_random
from fundusgraph.data.eyes import Eyes, Indices
from fundusgraph.models import Batch, Findings
from fundusgraph.models.base import HostCopy
from fundusgraph.models.transfer import HOST, StagedUpload
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.augmentation import Transform


@dataclass(frozen=True)
class _RawBatch:
    """A batch as it crosses to the device, with its findings already moved by `transform`.

    Shapes:
        images: (eyes, views, size, size, 3) bytes, or (eyes, views, rows, columns, width) features
        masks:  (eyes, views, size, size, 1) bytes
    """

    images: Tensor
    present: Tensor
    labels: Tensor | None
    findings: Findings | None
    masks: Tensor | None = None
    transform: Transform | None = None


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
        yield from _batches(
            eyes, groups, device, lambda group: _features(eyes, group, copies, labelled=True)
        )
        return

    def read(group: Indices) -> _RawBatch:
        images, present = eyes.gather(group)
        if (chance := recipe.augmentation.compression) and present.any():
            images[present] = [compress_at_random(image, chance, rng) for image in images[present]]
        transform = Transform.draw(len(group), present.shape[1], recipe.augmentation, generator)
        moves = None if eyes.findings is None else transform.warp.inverse()
        return _raw(eyes, group, images, True, moves, transform)

    yield from _batches(eyes, groups, device, read)


def drop_views(eyes: Eyes, chance: float, rng: np.random.Generator) -> Eyes:
    """View dropout: keep one random view of each eye, and drop each other with `chance`."""
    return eyes.with_views((eyes.view_ranks(rng) == 0) | (rng.random(eyes.rows.shape) >= chance))


def evaluation_batches(eyes: Eyes, batch_size: int, device: torch.device) -> Iterator[Batch]:
    """Yield the eyes in order, without augmentation and without labels."""
    order = np.arange(len(eyes))
    groups = [order[start : start + batch_size] for start in range(0, len(eyes), batch_size)]
    plain = np.zeros_like(eyes.rows)

    def read(group: Indices) -> _RawBatch:
        if eyes.features:
            return _features(eyes, group, plain, labelled=False)
        return _raw(eyes, group, eyes.gather(group)[0], labelled=False)

    yield from _batches(eyes, groups, device, read)


def _features(eyes: Eyes, group: Indices, copies: Indices, labelled: bool) -> _RawBatch:
    """Read cached backbone features. `copies` picks each view's augmented copy."""
    if eyes.masks is not None:
        raise ConfigError(
            "A model that takes lesion masks needs its pictures. Set its cached_copies to null."
        )
    moves = None
    if eyes.findings is not None and eyes.moves and copies[group].any():
        pairs = zip(eyes.rows[group].ravel().tolist(), copies[group].ravel().tolist(), strict=True)
        moves = torch.from_numpy(np.stack([*starmap(eyes.moves, pairs)]))
    return _raw(eyes, group, eyes.gather_features(group, copies), labelled, moves)


def _raw(
    eyes: Eyes,
    group: Indices,
    images: NDArray[np.generic],
    labelled: bool,
    moves: Tensor | None = None,
    transform: Transform | None = None,
) -> _RawBatch:
    """Collate all that goes with the images. `moves` are affine matrices for the findings."""
    present = torch.from_numpy(eyes.rows[group] != ABSENT)
    labels = torch.from_numpy(eyes.labels[group]) if labelled else None
    masks = None if eyes.masks is None else torch.from_numpy(eyes.gather_masks(group)[..., None])
    findings = None
    if eyes.findings is not None:
        findings = Findings.stack(eyes.gather_findings(group))
        findings = findings if moves is None else findings.moved(moves)
        findings = findings.map(lambda tensor: tensor.unflatten(0, present.shape))
    return _RawBatch(torch.from_numpy(images), present, labels, findings, masks, transform)


def _batches(
    eyes: Eyes,
    groups: Sequence[Indices],
    device: torch.device,
    read: Callable[[Indices], _RawBatch],
) -> Iterator[Batch]:
    """Read each group of eyes, upload it, and put it into the layout that models take."""

    def stage(group: Indices) -> tuple[StagedUpload[_RawBatch], HostCopy]:
        raw = read(group)
        return StagedUpload(raw, device), HostCopy(raw.present, raw.findings)

    # One thread, as `read` draws random numbers in order. A CPU has no time to spare for reading
    # features ahead, and they are large.
    in_turn = eyes.features and device == HOST
    staged = map(stage, groups) if in_turn else ordered_map(stage, groups, threads=1)
    for group, (upload, host) in zip(groups, staged, strict=True):
        raw = upload.send()
        images, masks = raw.images, raw.masks
        if raw.transform:
            images = raw.transform.apply(images)
            masks = None if masks is None else raw.transform.warp.apply(masks.flatten(0, 1))
        elif not eyes.features:
            images = images.float().div_(255)
        if masks is not None:
            masks = (masks / 255).clamp_(max=1).reshape(*raw.present.shape, 1, *images.shape[2:4])
        ids, images = tuple(eyes.ids[index] for index in group), images.permute(0, 1, 4, 2, 3)
        yield Batch(ids, images, raw.present, raw.labels, raw.findings, masks).with_host(host)
