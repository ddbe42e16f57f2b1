"""The parts of a segmenter's training."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from fundusgraph.segmentation.examples import Example
from fundusgraph.segmentation.learner import segmentation_loss
from fundusgraph.segmentation.lighting import NEUTRAL, even_lighting
from fundusgraph.segmentation.networks import UNet
from fundusgraph.segmentation.sampling import Sampler
from fundusgraph.study.recipe import Augmentation, Preparation, Recipe
from fundusgraph.study.specs import SegmenterMethod, SegmenterSpec
from tests.helpers import fundus
from tests.networks import PVT, RESNET

Y, X = np.mgrid[:128, :128] + 0.5
SPOT = np.hypot(X - 90, Y - 50) < 9


def sampler(task, masked, **method):
    """Of a grey picture with one white spot."""
    picture = np.where(SPOT[..., None], 255, [NEUTRAL] * 3).astype(np.uint8)
    masks, spots = SPOT[..., None] * np.uint8(255), [np.argwhere(SPOT)[:, ::-1]]
    centres = {task: np.array([90, 50]) / 128}
    example = Example(picture, masks, centres, spots, np.array([SPOT.sum()]))
    marked = replace(example, masks=None, spots=[spots[0][:0]], areas=np.array([0]))
    moves = Augmentation(rotation=180, zoom=0.3, shift=0.6)
    recipe = Recipe(preparation=Preparation(128), augmentation=moves)
    examples = [example if picture else marked for picture in masked]
    return Sampler(examples, SegmenterSpec(task, SegmenterMethod(**method), recipe, ()))


def test_patches_keep_their_masks_and_mostly_hold_a_lesion():
    pictures, targets = sampler("lesions", [True], patch=32).batch(200, np.random.default_rng(0))
    assert np.abs((pictures[..., :1] - 128.0) / 127 - targets).max() < 0.02
    assert 0.65 < targets.any(axis=(1, 2, 3)).mean() < 0.85


def test_shifted_views_show_the_fovea_where_it_is_and_at_times_not_at_all():
    pictures, targets = sampler("fovea", [False], sigma=40).batch(200, np.random.default_rng(0))
    spots = pictures[..., 0] > 190
    assert 0.05 < 1 - spots.any(axis=(1, 2)).mean() < 0.5
    assert spots[targets[..., 0] > 0.6].all()
    assert targets[~spots.any(axis=(1, 2))].max() < 0.5


def test_around_a_marked_disc_the_outline_is_left_unknown():
    pictures, targets = sampler("disc", [True, False]).batch(100, np.random.default_rng(0))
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
