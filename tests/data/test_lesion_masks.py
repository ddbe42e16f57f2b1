import numpy as np
import pytest

from fundusgraph.core.errors import FormatError
from fundusgraph.data.lesion_masks import LesionMasks, PackedMasks, has_masks, pooled
from tests.helpers import REPOSITORY


def test_no_single_pixel_vanishes_moves_or_grows():
    for row, column in np.random.default_rng(0).integers(1024, size=(20, 2)).tolist():
        mask = np.zeros((1024, 1024), bool)
        mask[row, column] = True
        expected = [int((index + 0.5) / 1024 * 224) for index in (row, column)]
        assert np.argwhere(pooled(mask, 224)).tolist() == [expected]


def test_a_whole_factor_is_max_pooling_or_repetition():
    mask = np.random.default_rng(0).random((24, 24)) < 0.1
    assert np.array_equal(pooled(mask, 6), mask.reshape(6, 4, 6, 4).any(axis=(1, 3)))
    assert np.array_equal(pooled(mask, 24), mask)
    assert np.array_equal(pooled(mask, 72), mask.repeat(3, axis=0).repeat(3, axis=1))


@pytest.fixture
def stored(tmp_path):
    """Three stored masks. Their side is odd, so that the bits do not fill their last byte."""
    lesions, masks = np.random.default_rng(0).random((3, 4, 9, 9)) < 0.1, PackedMasks(9)
    for content, by_type in zip("abc", lesions, strict=True):
        masks.add(content, by_type)
    masks.write(tmp_path)
    return lesions.any(axis=1) * np.uint8(255)


def test_stored_masks_are_indexed_like_an_array(tmp_path, stored):
    rows = np.array([[0, 1], [1, -1]])
    masks = LesionMasks(tmp_path, ["c", "a"])[rows]
    assert masks.dtype == np.uint8
    assert np.array_equal(masks, stored[[2, 0]][rows])


@pytest.mark.usefixtures("stored")
def test_damage_is_explained(tmp_path):
    with pytest.raises(FormatError, match="incomplete"):
        LesionMasks(tmp_path, ["a", "unknown"])
    np.save(tmp_path / "masks.npy", np.load(tmp_path / "masks.npy")[::-1])
    with pytest.raises(FormatError, match="Delete that folder"):
        LesionMasks(tmp_path, ["a"])[np.array([0])]
    assert has_masks(tmp_path)
    (tmp_path / "masks.npy").unlink()
    assert not has_masks(tmp_path)


def test_the_first_version_still_opens():
    masks = LesionMasks(REPOSITORY / "tests/formats/v1-masks", ["diagonal", "empty"])
    assert np.array_equal(masks[np.arange(2)], [255 * np.eye(5), np.zeros((5, 5))])
