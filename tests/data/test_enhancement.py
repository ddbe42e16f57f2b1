import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from fundusgraph.data.enhancement import enhance
from fundusgraph.data.preparation import prepare
from fundusgraph.study.recipe import Preparation
from tests.helpers import fundus


@pytest.mark.parametrize(("size", "sigma"), [(128, 1.5), (256, 3)])
def test_it_is_four_times_the_difference_from_a_gaussian_that_scales_with_the_size(size, sigma):
    pixels = np.random.default_rng(0).integers(60, 160, (size, size, 3), dtype=np.uint8)
    values = pixels.astype(float)
    blurred = gaussian_filter(values, (sigma, sigma, 0), mode="mirror")
    expected = (4 * values - 4 * blurred + 128).clip(0, 255)
    assert np.abs(enhance(pixels) - expected).max() < 0.6


@pytest.mark.parametrize("surround", [0, 255])
@pytest.mark.parametrize("radius", [150, 190], ids=["whole", "cut"])
def test_an_even_field_turns_grey_up_to_its_rim_and_the_rest_stays_black(
    tmp_path, surround, radius
):
    picture = fundus((400, 320), (200, 160), (radius, radius), surround)
    Image.fromarray(picture).save(tmp_path / "p.png")
    plain, enhanced = (
        prepare(tmp_path / "p.png", Preparation(128, enhance=flag)).pixels for flag in (False, True)
    )
    shown = enhanced.any(axis=2)
    assert np.abs(enhanced[shown].astype(int) - 128).max() <= 2
    assert plain[shown].all()
    assert shown.sum() > 0.94 * plain.any(axis=2).sum()


def test_a_black_lesion_is_part_of_the_field():
    picture = fundus((128, 128), (64, 64), (60, 60))
    picture[50:80, 50:80] = 0
    assert enhance(picture)[65, 65].tolist() == [128] * 3


def test_a_black_picture_stays_black():
    assert not enhance(np.zeros((16, 16, 3), np.uint8)).any()
