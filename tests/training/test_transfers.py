"""How often a whole training step crosses between the host and a GPU, and that nothing is lost."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.explanation.degradation import degradation, invent
from fundusgraph.explanation.encoding import encode
from fundusgraph.explanation.removal import map_lesions
from fundusgraph.study.recipe import Augmentation, Recipe
from fundusgraph.training.batches import evaluation_batches, training_batches
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.stages import build_learner
from tests.models.test_pyramid import PYRAMID
from tests.networks import eyegraph, method, paragraph
from tests.scenes import random_scene
from tests.stand_in_gpu import GPU, QUEUED_UPLOAD, StandInGpu

CPU = torch.device("cpu")
EVERY_AUGMENTATION = Augmentation(shift=0.1, contrast=0.2, hue=0.1, tint=0.1, blur=0.5, noise=0.03)


def drawn_eyes(views, findings, size=32):
    """Four eyes, with none to 60 lesions in a view. The first lacks a view, if it has several."""
    rows, names = np.arange(4 * views).reshape(4, views), tuple("abcd")
    pixels = np.random.default_rng(0).integers(0, 256, (rows.size, size, size, 3), np.uint8)
    scenes = {row: random_scene(20 * (row % 4), row) for row in range(rows.size)}
    rows[0, 1:2] = ABSENT
    return Eyes(names, names, np.arange(4), rows, pixels, scenes if findings else None)


def ready_step(name, views, device):
    """A call that draws a batch and trains on it, in the first epoch after PLReMix's warm-up."""
    entry, recipe, model = method(name, views, size=32)
    recipe = replace(recipe, augmentation=EVERY_AUGMENTATION, batch_size=4, clip_norm=1)
    learner = build_learner(model, recipe, Hardware(device, torch.float32))
    eyes = drawn_eyes(views, "segmenters" in entry)
    batches = learner.start_epoch(eyes, 1, 0)
    return lambda: learner.step(next(batches), 1e-3)


@pytest.mark.parametrize(
    ("name", "views"), [("mvgfdr", 2), ("paragraph", 4), ("eyegraph", 4), ("plremix", 2)]
)
def test_a_step_makes_at_most_ten_transfers_and_waits_only_for_its_loss(name, views):
    with StandInGpu() as gpu:
        step = ready_step(name, views, GPU)
        gpu.clear()
        values = step()
    assert len(gpu.transfers) <= 10, gpu.transfers
    assert [wait.function for wait in gpu.waits] == ["tolist"], gpu.waits
    assert values == pytest.approx(ready_step(name, views, CPU)(), rel=1e-3, abs=1e-5)


def test_cached_features_go_up_with_their_findings_and_the_pyramid_does_not_wait():
    features = np.random.default_rng(0).normal(size=(4, 8, 8, 32)).astype(np.float16)
    eyes = replace(drawn_eyes(1, findings=True), features=lambda row, _: features[row])
    with StandInGpu() as gpu:
        model = paragraph(PYRAMID).to(GPU).train()
        for seed in range(2):
            gpu.clear()
            (batch,) = training_batches(eyes, Recipe(), GPU, seed)
            model(batch)
    assert [transfer.kind for transfer in gpu.transfers] == [QUEUED_UPLOAD] * 3


@torch.no_grad()
def test_lesions_are_removed_and_corrupted_on_a_gpu_as_on_the_cpu(monkeypatch):
    monkeypatch.setattr("fundusgraph.explanation.degradation.RATES", [0.5])

    def answers(device):
        eyes, model = drawn_eyes(2, findings=True).take(np.array([1])), paragraph().to(device)
        batches = encode(model, eyes, 1, "", partial(invent, rng=np.random.default_rng(0)))
        found = [degradation(model, batches, 1, lambda p: p.argmax(axis=1))["predictions"]]
        (eye,) = evaluation_batches(eyes, 1, device)
        for graph in (model, eyegraph().to(device)):
            mapped = map_lesions(graph, eye)
            found.append(mapped.without(mapped.map.findings.lesions.type == 0).numpy())
        return found

    with StandInGpu():
        found = answers(GPU)
    torch.testing.assert_close(found, answers(CPU))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", ["mvgfdr", "paragraph", "eyegraph", "plremix"])
def test_cuda_itself_reports_one_synchronisation_in_a_step(name):
    step = ready_step(name, 2, torch.device("cuda"))
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="called a synchronizing") as caught:
            step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(warning.message) for warning in caught) == 1
