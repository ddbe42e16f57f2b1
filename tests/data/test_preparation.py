import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fundusgraph.core.errors import DataError
from fundusgraph.data.field import find_field
from fundusgraph.data.images import read_photograph
from fundusgraph.data.preparation import prepare
from fundusgraph.study.recipe import Preparation
from tests.helpers import fundus


def geometry(picture):
    field = find_field(picture)
    height, width = picture.shape[:2]
    assert field.elliptical
    return field.x * width, field.y * height, field.radius_x * width, field.radius_y * height


def prepared(tmp_path, picture, **settings):
    Image.fromarray(picture).save(tmp_path / "p.png")
    return prepare(tmp_path / "p.png", Preparation(64, **settings))


@given(
    x=st.floats(92, 108),
    y=st.floats(75, 85),
    radius_x=st.floats(55, 85),
    radius_y=st.floats(60, 90),
    surround=st.sampled_from([0, 12, 128, 255]),
)
def test_the_field_is_found_on_any_surround_even_if_cut(x, y, radius_x, radius_y, surround):
    picture = fundus(centre=(x, y), radii=(radius_x, radius_y), surround=surround)
    assert geometry(picture) == pytest.approx((x, y, radius_x, radius_y), abs=1.2)


def test_a_shadow_on_the_rim_does_not_move_the_field():
    picture = fundus()
    cv2.circle(picture, (165, 70), 40, (0, 0, 0), -1)
    assert geometry(picture) == pytest.approx((100, 80, 70, 70), abs=1.2)


def test_an_underexposed_field_is_found():
    assert geometry(fundus(colour=(9, 4, 2))) == pytest.approx((100, 80, 70, 70), abs=1.2)


def test_a_halo_is_not_part_of_the_field():
    picture = np.maximum(fundus(), fundus(radii=(95, 95), colour=(14, 6, 6)))
    assert geometry(picture) == pytest.approx((100, 80, 70, 70), abs=1.2)


@pytest.mark.parametrize("kind", ["white", "oval", "text", "border"])
def test_nothing_outside_the_field_reaches_the_network(tmp_path, kind):
    picture = {
        "white": fundus(surround=255),
        "oval": fundus(surround=255, radii=(55, 75)),
        "text": cv2.putText(fundus(), "R 4", (22, 32), 0, 0.6, (255, 255, 255), 1),
        "border": np.pad(fundus(), [(15, 15), (15, 15), (0, 0)], constant_values=255),
    }[kind]
    pixels = prepared(tmp_path, picture).pixels.astype(int)
    radius = np.hypot(*(np.mgrid[:64, :64] - 31.5)) / 32
    assert not pixels[radius > 0.98].any()
    assert np.abs(pixels[radius < 0.94] - (190, 90, 40)).max() <= 1


@pytest.mark.parametrize("inner", [0, 255], ids=["border", "surround"])
def test_white_beside_a_flat_cut_is_blanked(tmp_path, inner):
    cut = fundus(size=(240, 160), centre=(120, 80), radii=(100, 100), surround=inner)
    pixels = prepared(tmp_path, np.pad(cut, [(30, 30), (9, 9), (0, 0)], constant_values=255)).pixels
    assert pixels[..., 2].max() <= 41
    assert np.count_nonzero(pixels[:, 32, 0] > 95) == pytest.approx(64 * 160 / 200, abs=1.5)


def test_the_box_says_which_part_is_shown(tmp_path):
    box = prepared(tmp_path, fundus(radii=(90, 90))).box
    assert box == pytest.approx((10 / 200, -10 / 160, 190 / 200, 170 / 160), abs=0.008)


def test_a_retina_that_fills_the_frame_is_kept_whole_and_not_stretched(tmp_path):
    picture = fundus(size=(200, 100), centre=(100, 50), radii=(20, 20), surround=(150, 60, 30))
    result = prepared(tmp_path, picture)
    assert result.box == (0, -0.5, 1, 1.5)
    assert tuple(result.pixels[20, 0]) == (150, 60, 30)


def test_without_cropping_the_frame_is_only_resized(tmp_path):
    result = prepared(tmp_path, fundus(surround=255), crop=False)
    assert result.box == (0, 0, 1, 1)
    assert tuple(result.pixels[0, 0]) == (255, 255, 255)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (200, 30, 30)])
@pytest.mark.parametrize("crop", [True, False])
def test_a_blank_picture_is_named(tmp_path, colour, crop):
    with pytest.raises(DataError, match=r"p\.png is blank"):
        prepared(tmp_path, np.full((50, 50, 3), colour, np.uint8), crop=crop)


def test_exif_rotation_depth_and_alpha_are_honoured(tmp_path):
    grey = np.array([[0, 51], [102, 255], [204, 153]], np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.tif")
    Image.fromarray(grey).convert("P").save(tmp_path / "palette.png")
    hidden = np.dstack([np.where(grey, grey, 99), np.where(grey, 255, 0)]).astype(np.uint8)
    Image.fromarray(hidden).save(tmp_path / "alpha.png")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_photograph(path), np.dstack([grey] * 3), path.name)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_unreadable_and_oversized_files_are_named(tmp_path):
    Image.fromarray(fundus()).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:1200])
    (tmp_path / "page.jpg").write_text("<html>")
    Image.new("1", (10_001, 10_000)).save(tmp_path / "huge.png")
    causes = {"cut.jpg": "cannot be decoded", "page.jpg": "is not a", "huge.png": "has over 100"}
    for name, cause in causes.items():
        with pytest.raises(DataError, match=f"{name} {cause}"):
            read_photograph(tmp_path / name)


def test_real_white_surrounds_come_out_like_black_ones(data_root):
    files = sorted((data_root / "DeepDRiD").rglob("*.jpg"))
    white = [path for path in files if read_photograph(path, 64)[-1, 0].min() > 200]
    assert len(white) == 20
    radius = np.hypot(*(np.mgrid[:224, :224] - 111.5)) / 112
    for path in white:
        pixels = prepare(path, Preparation(224)).pixels
        assert not pixels[radius > 0.98].any()
        rim = pixels[(radius > 0.95) & (radius < 0.98)]
        assert (rim.min(axis=1) > 240).mean() < 0.02, path.name


@pytest.mark.parametrize("pattern", ["IDRiD/B*/1*/b*/*.jpg", "MFIDDR/*/*.jpg"])
def test_real_fields_are_fitted_as_circles(data_root, pattern):
    files = sorted(data_root.glob(pattern))[:120]
    assert files
    for path in files:
        *_, radius_x, radius_y = geometry(read_photograph(path, 256))
        assert radius_x == pytest.approx(radius_y, rel=0.04), path.name
