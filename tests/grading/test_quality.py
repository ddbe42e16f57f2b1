import cv2
import numpy as np
import pytest
from PIL import Image

from fundusgraph.core.errors import FormatError
from fundusgraph.data.compression import compress_at_random, jpeg_round_trip
from fundusgraph.data.datasets.deepdrid import read_deepdrid, read_quality
from fundusgraph.data.enhancement import normalise
from fundusgraph.data.preparation import cut_out, locate, prepare
from fundusgraph.data.quality.measures import SIZES, measure, working_size
from fundusgraph.grading.quality import QualityCheck
from fundusgraph.study.recipe import Preparation
from tests.helpers import drawn_eye


def cropped(pixels, size):
    return cut_out(pixels, locate(pixels, "x", crop=True), Preparation(size)).pixels


def spoilt(pixels, fault):
    field = pixels.max(axis=2, keepdims=True) > 12
    if fault == "washed out":
        return (field * (0.2 * pixels + 0.8 * 225)).astype(np.uint8)
    return pixels // 5


@pytest.mark.parametrize("fault", ["dark", "washed out"])
def test_a_poor_photograph_clears_no_eye_and_says_why(model, photographs, command, fault):
    before = command(model, photographs).rows
    assert all(float(row["quality"]) >= 0.5 and not row["quality_fault"] for row in before.values())
    for path in photographs.glob("*_2.png"):
        Image.fromarray(spoilt(np.asarray(Image.open(path)), fault)).save(path)
    for name, row in command(model, photographs).rows.items():
        assert (row["status"], row["quality_fault"]) == ("review", fault)
        assert f"{name}_2.png is {fault}" in row["note"]
        assert row["prediction"]


@pytest.mark.parametrize("seed", range(3))
def test_blur_is_a_fault_only_for_a_model_that_could_see_it(seed):
    sharp, check = drawn_eye(seed, 512), QualityCheck.load()
    soft = cropped(cv2.GaussianBlur(sharp, (0, 0), 3), 512)
    assert not check.judge(cropped(sharp, 512), 512).fault
    assert [check.judge(soft, size).fault for size in (512, 64)] == ["blurred", ""]


def test_a_field_that_is_mostly_in_shadow_shows_too_little_retina():
    picture = cropped(drawn_eye(0, 256), 128)
    picture[:80] //= 16
    assert QualityCheck.load().judge(picture, 128).fault == "too little retina"


def test_blur_is_judged_at_about_the_size_that_the_model_sees():
    assert [working_size(size) for size in (32, 96, 224, 518, 2048)] == [64, 128, 256, 512, 512]


@pytest.mark.parametrize("level", [0, 1, 255])
def test_a_flat_picture_has_finite_measures(level):
    picture = np.full((100, 100, 3), level, np.uint8)
    for size in SIZES:
        assert np.isfinite(measure(picture, size)).all()


def test_damaged_weights_are_refused(tmp_path):
    with pytest.raises(FormatError, match="Install fundusgraph again"):
        QualityCheck.load(tmp_path)


def test_normalising_cancels_exposure_and_white_balance_and_keeps_the_surround_black():
    picture = cropped(drawn_eye(3, 256), 128)
    other = (picture * [0.6, 0.8, 1.0]).astype(np.uint8)
    ours, theirs = (normalise(pixels).astype(int) for pixels in (picture, other))
    assert np.abs(ours - theirs).mean() < 0.1 * np.abs(picture.astype(int) - other).mean()
    assert np.median(ours[32:96, 32:96], axis=(0, 1)) == pytest.approx([160, 112, 72], abs=3)
    assert not ours[picture.max(axis=2) == 0].any()


def test_compression_keeps_colours_and_size_and_happens_by_its_chance():
    picture, rng = drawn_eye(1), np.random.default_rng(0)
    assert jpeg_round_trip(picture, 95).mean(axis=(0, 1)) == pytest.approx(
        picture.mean(axis=(0, 1)), abs=1
    )
    results = [compress_at_random(picture, 0.3, rng) for _ in range(100)]
    assert {result.shape for result in results} == {picture.shape}
    assert 20 <= sum(result is not picture for result in results) <= 40


def test_real_photographs_that_ophthalmologists_call_good_pass(data_root):
    manifest, judged = read_deepdrid(data_root / "DeepDRiD"), read_quality(data_root / "DeepDRiD")
    eyes = [eye for eye in manifest.samples if eye.subset == "validation"]
    good = [eye.images[0] for eye in eyes if judged[f"{eye.id}1"].good]
    check = QualityCheck.load()
    pictures = (prepare(manifest.root / image, Preparation(512)).pixels for image in good)
    assert np.mean([not check.judge(picture, 512).fault for picture in pictures]) >= 0.9
