"""How often a whole training step crosses between the host and a GPU."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from fundusgraph.core.progress import Progress
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.study.recipe import Augmentation
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.loop import train_epoch
from fundusgraph.training.stages import build_learner
from tests.networks import method
from tests.scenes import random_scene
from tests.stand_in_gpu import GPU, StandInGpu

CPU = torch.device("cpu")
EVERY_AUGMENTATION = Augmentation(shift=0.1, contrast=0.2, hue=0.1, tint=0.1, blur=0.5, noise=0.03)


def drawn_eyes(views, findings, size=32):
    """Four eyes, with none to 60 lesions in a view. The first lacks a view, if it has several."""
    rows, names = np.arange(4 * views).reshape(4, views), tuple("abcd")
    pixels = np.random.default_rng(0).integers(0, 256, (rows.size, size, size, 3), np.uint8)
    scenes = {row: random_scene(20 * (row % 4), row) for row in range(rows.size)}
    rows[0, 1:2] = ABSENT
    return Eyes(names, names, np.arange(4), rows, pixels, scenes if findings else None)


def second_step(name, views, device, around):
    """Train for two epochs of one step, and return the second's values, made in `around()`."""
    entry, recipe, model = method(name, views, size=32)
    recipe = replace(recipe, augmentation=EVERY_AUGMENTATION, batch_size=4, clip_norm=1)
    learner = build_learner(model, recipe, Hardware(device, torch.float32))
    eyes = drawn_eyes(views, "segmenters" in entry)
    train_epoch(learner, eyes, 0, 0, Progress(name, None))
    batches = learner.start_epoch(eyes, 1, 0)
    with around():
        (values,) = [learner.step(batch, 1e-3) for batch in batches]
    return values


@pytest.mark.parametrize(
    ("name", "views"),
    [("mvgfdr", 4), ("paragraph", 1), ("paragraph", 4), ("eyegraph", 4), ("plremix", 2)],
)
def test_a_step_makes_at_most_ten_transfers_and_waits_only_for_its_loss(name, views):
    with StandInGpu() as gpu:
        values = second_step(name, views, GPU, lambda: nullcontext(gpu.clear()))
    assert len(gpu.transfers) <= 10, gpu.transfers
    assert [wait.function for wait in gpu.waits] == ["tolist"], gpu.waits
    assert values == pytest.approx(second_step(name, views, CPU, nullcontext), rel=1e-3, abs=1e-5)
