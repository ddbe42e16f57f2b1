"""The parts of a segmenter's training."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from fundusgraph.segmentation.examples import Example
from fundusgraph.segmentation.learner import SegmenterLearner, segmentation_loss
from fundusgraph.segmentation.lighting import NEUTRAL, even_lighting
from fundusgraph.segmentation.networks import UNet
from fundusgraph.segmentation.sampling import Sampler
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.study.recipe import Augmentation, Preparation, Recipe
from fundusgraph.study.specs import SegmenterMethod, SegmenterSpec
from fundusgraph.training.hardware import Hardware
from tests.helpers import fundus
from tests.networks import PVT, RESNET
from tests.stand_in_gpu import GPU, QUEUED_UPLOAD, READ, StandInGpu

Y, X = np.mgrid[:128, :128] + 0.5
SPOT = np.hypot(X - 90, Y - 50) < 9


def scene(task, masked, **method):
    """Of a grey picture with one white spot."""
    picture = np.where(SPOT[..., None], 255, [NEUTRAL] * 3).astype(np.uint8)
    masks, spots = SPOT[..., None] * np.uint8(255), [np.argwhere(SPOT)[:, ::-1]]
    centres = {task: np.array([90, 50]) / 128}
    example = Example(picture, masks, centres, spots, np.array([SPOT.sum()]))
    marked = replace(example, masks=None, spots=[spots[0][:0]], areas=np.array([0]))
    moves = Augmentation(rotation=180, zoom=0.3, shift=0.6)
    recipe = Recipe(preparation=Preparation(128), augmentation=moves)
    examples = [example if picture else marked for picture in masked]
    return examples, SegmenterSpec(task, SegmenterMethod(**method), recipe, ())


def drawn(count, task, masked, **method):
    sampler = Sampler(*scene(task, masked, **method))
    samples = sampler.batch(count, np.random.default_rng(0))
    assert samples.pictures.dtype == samples.masks.dtype == torch.uint8
    return samples.pictures.numpy(), sampler.targets(samples).numpy()


def learner_of(spec, device):
    recipe = replace(spec.recipe, backbone=RESNET, batch_size=4, micro_batch_size=2)
    recipe = replace(recipe, augmentation=replace(recipe.augmentation, blur=0.5, noise=0.1))
    segmenter = Segmenter.build(replace(spec, recipe=recipe))
    return SegmenterLearner(segmenter, Hardware(device, torch.float32))


def test_an_epochs_batches_depend_neither_on_the_threads_nor_on_the_epochs_before(monkeypatch):
    examples, spec = scene("disc", [True, False], samples=24, widths=(8, 8))

    def last_batches(threads, epochs):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        learner = learner_of(spec, torch.device("cpu"))
        *_, batches = ([*learner.start_epoch(examples, epoch, 0)] for epoch in epochs)
        return torch.stack([torch.cat([batch.pictures, batch.targets], 1) for batch in batches])

    unbroken = last_batches(1, [0, 1])
    assert len(unbroken[:, :, :3].unique(dim=0)) == 6
    torch.testing.assert_close(last_batches(4, [1]), unbroken, rtol=0, atol=0, equal_nan=True)


def test_a_step_on_a_gpu_waits_only_for_its_loss():
    examples, spec = scene("disc", [True, False], samples=4, widths=(8, 8))
    with StandInGpu() as gpu:
        learner = learner_of(spec, GPU)
        gpu.clear()
        (batch,) = learner.start_epoch(examples, 0, 0)
        learner.step(batch, 1e-3)
    assert [transfer.kind for transfer in gpu.transfers] == [QUEUED_UPLOAD, QUEUED_UPLOAD, READ]


def test_patches_keep_their_masks_and_mostly_hold_a_lesion():
    pictures, targets = drawn(200, "lesions", [True], patch=32)
    assert np.abs((pictures[..., :1] - 128.0) / 127 - targets).max() < 0.02
    assert 0.65 < targets.any(axis=(1, 2, 3)).mean() < 0.85


def test_shifted_views_show_the_fovea_where_it_is_and_at_times_not_at_all():
    pictures, targets = drawn(200, "fovea", [False], sigma=40)
    spots = pictures[..., 0] > 190
    assert 0.05 < 1 - spots.any(axis=(1, 2)).mean() < 0.5
    assert spots[targets[..., 0] > 0.6].all()
    assert targets[~spots.any(axis=(1, 2))].max() < 0.5


def test_around_a_marked_disc_the_outline_is_left_unknown():
    pictures, targets = drawn(100, "disc", [True, False])
    known = ~np.isnan(targets[..., 0])
    assert 0.25 < 1 - known.all(axis=(1, 2)).mean() < 0.6
    assert np.abs((pictures[..., 0] - 128.0) / 127 - targets[..., 0])[known].max() < 0.02


def test_even_lighting_cancels_the_camera_and_keeps_a_lesion():
    eye = fundus((128, 128), (64, 64), (62, 62)).astype(float)
    eye[60:64, 60:64] *= 0.6
    dim = eye * [0.8, 1.2, 0.9] * np.linspace(0.9, 1.1, 128)[:, None]
    first, second = (
        even_lighting(annotation.astype(np.uint8)).astype(int) for annotation in (eye, dim)
    )
    assert np.abs(first - second).max() <= 5
    assert first[61, 61, 1] < NEUTRAL - 40
    first[60:64, 60:64] = NEUTRAL
    assert np.abs(first - NEUTRAL).max() <= 2


def test_the_losses_worked_by_hand():
    logits, targets = torch.zeros(1, 1, 2, 2), torch.tensor([[[[1.0, 0], [0, 0]]]])
    dice = 1 - (2 * 0.5 + 1) / (4 * 0.25 + 1 + 1)
    assert segmentation_loss("bce_dice", logits, targets, 2) == pytest.approx(math.log(2) + dice)
    assert segmentation_loss("bce_mse", logits, targets, 2) == pytest.approx(math.log(2) + 0.25)
    focal = sigmoid_focal_loss(logits, targets, alpha=0.25, gamma=2, reduction="mean")
    assert segmentation_loss("focal_dice", logits, targets, 2) == pytest.approx(focal + 1 - 2 / 4)


@pytest.mark.parametrize("name", ["bce_dice", "bce_mse", "focal_dice"])
def test_an_unknown_pixel_has_no_gradient(name):
    logits = torch.zeros(1, 1, 1, 3, requires_grad=True)
    segmentation_loss(name, logits, torch.tensor([[[[1, torch.nan, 0]]]]), 2).backward()
    assert logits.grad.sign().flatten().tolist() == [-1, 0, 1]


@pytest.mark.parametrize("backbone", [RESNET, PVT], ids=lambda spec: spec.name)
@pytest.mark.parametrize("decoder", ["light", "paper"])
def test_a_network_starts_by_finding_nothing_at_any_size(backbone, decoder):
    torch.manual_seed(0)
    network = UNet("lesions", SegmenterMethod(decoder, (8, 8, 8, 8)), backbone, 70)
    logits = network(torch.rand(2, 3, 70, 70))
    assert logits.shape == (2, 4, 70, 70)
    assert logits.sigmoid().mean() < 0.05
    logits.sum().backward()
    assert all(parameter.grad.any() for parameter in network.decoder.parameters())
