import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fundusgraph.core.errors import DataError
from fundusgraph.data.arrays import from_array, from_pillow
from fundusgraph.data.images import read_picture


@given(
    sides=st.tuples(st.integers(5, 9), st.integers(5, 9)),
    scale=st.sampled_from(
        [(1, "f2"), (1, "f8"), (255, "f4"), (255, "u1"), (255, "i8"), (4095, "u2"), (65535, ">u2")]
    ),
    alpha=st.booleans(),
    first=st.booleans(),
    bgr=st.booleans(),
)
def test_every_layout_and_scale_gives_the_same_pixels(sides, scale, alpha, first, bgr):
    rgb = np.random.default_rng(sides).integers(256, size=(*sides, 3), dtype=np.uint8)
    white, kind = scale
    planes = [rgb[..., ::-1] if bgr else rgb, *[np.full(sides, 255)] * alpha]
    values = np.dstack(planes) / 255 * white
    values = (values if white == 1 else values.round()).astype(kind)
    assert (from_array(values.transpose(2, 0, 1) if first else values, "a", bgr) == rgb).all()


def test_grey_and_transparent_pixels_come_out_as_from_a_file(tmp_path):
    values = np.random.default_rng(0).integers(256, size=(6, 7, 4), dtype=np.uint8)
    for picture in (values, values[..., 0], values[..., 0].astype(np.uint16) * 16):
        Image.fromarray(picture).save(tmp_path / "a.png")
        expected = read_picture(tmp_path / "a.png")
        assert (from_array(picture, "a") == expected).all()
        assert (from_pillow(Image.fromarray(picture), "a").pixels == expected).all()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.full((8, 8, 3), -2.1), "normalisation"),
        (np.full((8, 8, 3), 1.02), "1.02"),
        (np.full((8, 8, 3), 4095.0), "0 to 255"),
        (np.full((8, 8, 3), np.nan), "nan"),
        (np.full((8, 8, 3), -1), "Integers"),
        (np.full((8, 8, 3), 2**16), "Integers"),
        (np.ones((8, 8), bool), "type bool"),
        (np.ones((8, 8, 8)), "shape"),
        (np.ones((3, 8, 3)), "shape"),
        (np.ones((0, 8, 3)), "shape"),
        (np.broadcast_to(np.uint8(1), (10**5, 10**5)), "megapixels"),
    ],
)
def test_an_array_that_needs_a_guess_is_refused(values, message):
    with pytest.raises(DataError, match=f"^mine .*{message}"):
        from_array(values, "mine")


def test_a_pillow_image_of_several_pages_is_not_taken_for_its_first(tmp_path):
    pages = [Image.new("RGB", (8, 8), colour) for colour in ("red", "blue")]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    with Image.open(tmp_path / "a.tif") as image, pytest.raises(DataError, match="2 pages"):
        read_picture(from_pillow(image, "a"))
