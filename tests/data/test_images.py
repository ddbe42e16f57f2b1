import cv2
import numpy as np
import pytest
from PIL import Image

from fundusgraph.core.errors import DataError
from fundusgraph.data.images import read_photograph
from fundusgraph.data.masks import read_mask
from fundusgraph.data.preparation import prepare
from fundusgraph.study.recipe import Preparation
from tests.helpers import fundus, write_dicom
from tests.miniatures import retina

PICTURE = np.random.default_rng(0).integers(20, 200, (6, 8, 3), dtype=np.uint8)
GREY = PICTURE[..., 0].copy()
LESION = np.pad(np.ones((3, 3), np.uint8), 4)


def deepened(values, bits):
    return np.rint(values * ((2**bits - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("values", [PICTURE, GREY[..., None]], ids=["colour", "grey"])
def test_a_deep_picture_reads_as_its_8_bit_copy(tmp_path, bits, suffix, values):
    cv2.imwrite(str(tmp_path / f"p.{suffix}"), deepened(values[..., ::-1], bits))
    expected = np.broadcast_to(values, PICTURE.shape)
    np.testing.assert_array_equal(read_photograph(tmp_path / f"p.{suffix}"), expected)


@pytest.mark.parametrize("kind", ["TIFF", "BMP", "PNG"])
def test_content_counts_and_not_the_extension(tmp_path, kind):
    Image.fromarray(PICTURE).save(tmp_path / "p.jpg", kind)
    np.testing.assert_array_equal(read_photograph(tmp_path / "p.jpg"), PICTURE)


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_photograph_on_its_side_is_turned_once(tmp_path, suffix):
    upright, exif = fundus(centre=(70, 60), radii=(50, 50)), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / f"p.{suffix}", exif=exif)
    assert np.abs(read_photograph(tmp_path / f"p.{suffix}") - upright.astype(int)).mean() < 2


@pytest.mark.parametrize(
    ("stored", "colours", "bits", "expected"),
    [
        (PICTURE, "RGB", 8, PICTURE),
        (GREY, "MONOCHROME2", 8, GREY[..., None]),
        (deepened(GREY, 12), "MONOCHROME2", 12, GREY[..., None]),
        (deepened(255 - GREY, 12), "MONOCHROME1", 12, GREY[..., None]),
    ],
)
def test_dicom_is_read_whatever_its_name(tmp_path, stored, colours, bits, expected):
    path = write_dicom(tmp_path / "IM0001", stored, colours, bits)
    np.testing.assert_array_equal(read_photograph(path), np.broadcast_to(expected, PICTURE.shape))


def test_a_tiffs_thumbnail_is_passed_over_and_several_photographs_are_refused(tmp_path):
    whole = Image.fromarray(PICTURE)
    whole.resize((2, 2)).save(tmp_path / "p.tif", save_all=True, append_images=[whole])
    np.testing.assert_array_equal(read_photograph(tmp_path / "p.tif"), PICTURE)
    whole.save(tmp_path / "p.tif", save_all=True, append_images=[whole])
    with pytest.raises(DataError, match="holds 2 pages"):
        read_photograph(tmp_path / "p.tif")


def test_a_jpeg_may_be_padded_with_zeros_but_not_filled_with_them(tmp_path):
    Image.fromarray(fundus()).save(path := tmp_path / "p.jpg")
    content, expected = path.read_bytes(), read_photograph(path)
    path.write_bytes(content + bytes(2000))
    np.testing.assert_array_equal(read_photograph(path), expected)
    path.write_bytes(content[:-500] + bytes(2000))
    with pytest.raises(DataError, match="ends in zeros"):
        read_photograph(path)


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("side", [200, 150, 48])
def test_a_second_eye_on_a_page_of_any_size_is_refused(tmp_path, suffix, side):
    other = retina("other", 200).resize((side, side))
    other = other if suffix == "tif" else other.resize((200, 200))
    retina("one", 200).save(tmp_path / f"p.{suffix}", save_all=True, append_images=[other])
    with pytest.raises(DataError, match="holds 2 pages"):
        read_photograph(tmp_path / f"p.{suffix}")


def test_a_pyramid_of_one_photograph_is_read(tmp_path):
    whole = retina("one", 200)
    whole.save(tmp_path / "p.tif", save_all=True, append_images=[whole.reduce(2), whole.reduce(4)])
    np.testing.assert_array_equal(read_photograph(tmp_path / "p.tif"), whole)


MONTAGES = {
    "side by side": lambda one, other: np.hstack([one, other]),
    "one above the other": lambda one, other: np.vstack([one, other]),
    "overlapping": lambda one, other: np.hstack([one[:, :-15], other[:, 15:]]),
    "squeezed": lambda one, other: np.hstack([one, other])[:, ::2],
    "on a page": lambda one, other: np.pad(
        np.hstack([one, other]), [(60, 60), (20, 20), (0, 0)], constant_values=255
    ),
    "four": lambda one, other: np.vstack([np.hstack([one, other])] * 2),
}


@pytest.mark.parametrize("layout", MONTAGES)
def test_several_eyes_in_one_picture_are_refused(tmp_path, layout):
    pixels = MONTAGES[layout](*(np.asarray(retina(name, 160)) for name in "ab"))
    Image.fromarray(pixels).save(tmp_path / "p.jpg")
    with pytest.raises(DataError, match=r"p\.jpg shows [24] round fields side by side"):
        read_photograph(tmp_path / "p.jpg")


def test_one_wide_or_shaded_field_is_one_eye(tmp_path):
    shaded = fundus()
    shaded[:, 60:75] = 0
    for pixels in (fundus((400, 160), (200, 80), (190, 78)), shaded):
        Image.fromarray(pixels).save(tmp_path / "p.png")
        np.testing.assert_array_equal(read_photograph(tmp_path / "p.png"), pixels)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Rows": 10_001, "Columns": 10_000}, "has over 100 megapixels"),
        ({"NumberOfFrames": 49}, "holds 49 frames"),
        ({"Rows": 60}, "cannot be decoded as DICOM"),
    ],
)
def test_unusable_dicom_is_named(tmp_path, tags, cause):
    with pytest.raises(DataError, match=f"p.dcm {cause}"):
        read_photograph(write_dicom(tmp_path / "p.dcm", PICTURE, "RGB", **tags))


def test_noise_with_a_caption_is_blank_and_a_texture_without_a_field_is_not(tmp_path):
    rng = np.random.default_rng(0)
    dark = rng.integers(0, 12, (200, 200, 3), dtype=np.uint8)
    Image.fromarray(cv2.putText(dark, "OD", (5, 20), 0, 0.5, (255, 255, 255))).save(
        tmp_path / "a.png"
    )
    with pytest.raises(DataError, match="is blank"):
        prepare(tmp_path / "a.png", Preparation(32))
    Image.fromarray(rng.integers(0, 256, (64, 64, 3), dtype=np.uint8)).save(tmp_path / "b.png")
    assert prepare(tmp_path / "b.png", Preparation(32)).box == (0, 0, 1, 1)


def red_palette():
    image = Image.frombytes("P", LESION.shape, LESION.tobytes())
    image.putpalette([0, 0, 0, 255, 0, 0])
    return image


@pytest.mark.parametrize(
    "image",
    [
        red_palette(),
        red_palette().convert("L"),
        red_palette().convert("RGBA"),
        Image.fromarray(LESION * 255),
        Image.fromarray(LESION),
        Image.fromarray(LESION.astype(bool)),
        Image.fromarray(LESION.astype(np.uint16) * 65535),
        Image.fromarray(np.where(LESION, 200, np.eye(11) * 100).astype(np.uint8)).convert("RGB"),
    ],
    ids=["palette", "dark grey", "opaque", "0-255", "0-1", "bits", "deep", "in between"],
)
def test_a_mask_has_the_same_nine_pixels_however_it_is_stored(tmp_path, image):
    image.save(tmp_path / "mask.tif")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.tif"), LESION)


def test_idrids_one_rgba_mask(data_root):
    assert read_mask(next(data_root.glob("IDRiD/**/IDRiD_81_EX.tif"))).sum() == 312_918
