from dataclasses import replace

import pytest
import torch

from fundusgraph.study.recipe import Augmentation
from fundusgraph.training.augmentation import augment

NONE = Augmentation(flip=False, rotation=0, zoom=0, brightness=0, saturation=0)


def run(images, seed=0, **settings):
    return augment(images, replace(NONE, **settings), torch.Generator().manual_seed(seed))


@pytest.fixture
def images():
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (40, 3, 8, 8, 3), dtype=torch.uint8, generator=generator)


def test_without_augmentation_pixels_are_only_scaled(images):
    torch.testing.assert_close(run(images), images / 255)


def test_all_views_of_an_eye_share_one_flip(images):
    flips = [[], [1], [2], [1, 2]]
    found = [
        [torch.allclose(after, before.flip(flip) / 255, atol=1e-5) for flip in flips].index(True)
        for before, after in zip(images, run(images, flip=True), strict=True)
    ]
    assert set(found) == {0, 1, 2, 3}


def test_a_spot_turns_and_zooms_about_the_centre_within_the_limits():
    images = torch.zeros(200, 1, 65, 65, 3, dtype=torch.uint8)
    images[:, :, 31:34, 51:54] = 255  # 20 px to the right of the centre.
    spot = run(images, rotation=30, zoom=0.1)[:, 0, ..., 0]
    y, x = ((spot.sum(d) * torch.arange(-32, 33)).sum(1) / spot.sum((1, 2)) for d in (2, 1))
    assert torch.atan2(y, x).rad2deg().aminmax() == pytest.approx((-30, 30), abs=1.5)
    assert torch.hypot(y, x).aminmax() == pytest.approx((18, 22), abs=0.2)


def test_saturation_keeps_luminance_and_brightness_keeps_hue():
    images = torch.tensor([150, 90, 60], dtype=torch.uint8).repeat(200, 1, 2, 2, 1)
    luma = torch.tensor([0.299, 0.587, 0.114])
    tinted = run(images, saturation=0.2)
    torch.testing.assert_close(tinted @ luma, images / 255 @ luma)
    assert ((tinted[..., 0] - tinted[..., 2]) * 255).aminmax() == pytest.approx((72, 108), abs=1)
    gain = run(images, brightness=0.2) * 255 / images
    torch.testing.assert_close(gain[..., 0], gain[..., 2])
    assert gain.aminmax() == pytest.approx((0.8, 1.2), abs=0.01)


def test_black_stays_black_and_a_seed_repeats(images):
    everything = vars(Augmentation())
    assert not run(torch.zeros_like(images), **everything).any()
    assert torch.equal(run(images, 1, **everything), run(images, 1, **everything))
    assert not torch.equal(run(images, 1, **everything), run(images, 2, **everything))


def test_a_turn_of_hue_keeps_grey_and_each_pixels_sum(images):
    images = 100 + images // 8
    images[:, :, 0, 0] = 120
    turned = run(images, hue=0.5) * 255
    assert torch.allclose(turned.sum(dim=4), images.sum(dim=4).float(), atol=0.01)
    assert torch.allclose(turned[:, :, 0, 0], torch.tensor(120.0), atol=0.01)
    assert (turned - images).abs().mean() > 3


@pytest.mark.parametrize("setting", ["contrast", "noise", "tint"])
def test_the_surround_stays_black(images, setting):
    images[:, :, :3] = 0
    changed = run(images, **{setting: 0.5})
    assert not changed[:, :, :3].any()
    assert (changed - images / 255).abs().mean() > 0.02


def test_blur_smooths_its_share_of_the_pictures(images):
    spread = run(images, blur=0.5).std(dim=(2, 3, 4)) / (images / 255).std(dim=(2, 3, 4))
    assert ((spread < 0.8) | (spread > 0.999)).all()
    assert 0.35 < (spread < 0.8).float().mean() < 0.65
