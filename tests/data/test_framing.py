import numpy as np
import pytest
from PIL import Image

from fundusgraph.data.framing import frame_mask, frame_point, unframe, unframe_point
from fundusgraph.data.images import photograph_shape, read_photograph
from fundusgraph.data.preparation import prepare
from fundusgraph.study.recipe import Preparation
from tests.helpers import fundus


def centre(weights):
    return np.average(np.indices(weights.shape)[::-1] + 0.5, axis=(1, 2), weights=weights)


@pytest.mark.parametrize("crop", [True, False])
@pytest.mark.parametrize("size", [96, 400])
def test_masks_and_points_follow_the_picture_there_and_back(tmp_path, crop, size):
    # The frame cuts the field, so the crop reaches beyond the photograph.
    pixels, mask = fundus((300, 200), (140, 100), (125, 125)), np.zeros((200, 300), bool)
    mask[50:70, 180:210] = True
    pixels[mask, 2] = 255
    Image.fromarray(pixels).save(tmp_path / "eye.png")
    prepared = prepare(tmp_path / "eye.png", Preparation(size, crop))
    framed = frame_mask(mask, prepared.box, size)
    assert np.abs((prepared.pixels[..., 2] - 40.0).clip(min=0) / 215 - framed / 255).max() < 0.02
    point = frame_point((195, 60), prepared.box, mask.shape)
    assert point * size == pytest.approx(centre(framed), abs=0.1)
    assert unframe_point(point, prepared.box, mask.shape) == pytest.approx([195, 60])
    back = unframe(framed.astype(np.float32), prepared.box, mask.shape)
    assert centre(back) == pytest.approx([195, 60], abs=0.15)


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("name", ["eye.jpg", "eye.png"])
def test_a_photographs_shape_is_that_of_its_upright_pixels(tmp_path, orientation, name):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(fundus()).save(tmp_path / name, exif=exif)
    assert photograph_shape(tmp_path / name) == read_photograph(tmp_path / name).shape[:2]
