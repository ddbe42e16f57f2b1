import re

import cv2
import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_image

from fundusgraph.data.images import read_photograph
from fundusgraph.data.likeness import NotFundusError, check_is_fundus
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import photograph
from fundusgraph.data.preparation import BlankError, cut_out, locate
from fundusgraph.study.recipe import Preparation
from tests.helpers import fundus


def doubt(pixels):
    pixels = np.ascontiguousarray(pixels, np.uint8)
    field = locate(pixels, "x", crop=True)
    return check_is_fundus(cut_out(pixels, field, Preparation()).pixels, field.elliptical, "x")


def phantom(seed=0, size=128):
    rng = np.random.default_rng(seed)
    return photograph(grow_eye(rng, seed % 5, 4, seed % 2), seed % 4, size, rng).pixels


def document():
    page = Image.new("RGB", (300, 200), "white")
    ImageDraw.Draw(page).multiline_text((10, 10), "Referral letter, page one\n" * 12, "black")
    return page


def portrait():
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        return np.array(Image.open(file))


NOISE = np.random.default_rng(0).integers(0, 256, (200, 200, 3))
ORANGE = np.array([0.9, 0.45, 0.2])
OTHERS = {
    "noise": lambda: NOISE,
    "a document": document,
    "a temple": lambda: load_sample_image("china.jpg"),
    "an orange flower": lambda: load_sample_image("flower.jpg"),
    "a portrait": portrait,
    "a grey fundus": lambda: phantom()[..., [1, 1, 1]],
    "red and blue swapped": lambda: phantom()[..., ::-1],
    "a red mask": lambda: fundus(colour=(255, 0, 0)),
    "a plain orange disc": fundus,
    "an orange gradient": lambda: (
        np.linspace(60, 250, 200)[:, None, None] * np.ones((200, 1)) * ORANGE
    ),
    "orange gravel": lambda: cv2.resize(NOISE[:50, :50, 0] / 1, (200, 200))[..., None] * ORANGE,
}


@pytest.mark.parametrize("name", OTHERS)
def test_what_is_no_fundus_is_refused(name):
    with pytest.raises(
        (NotFundusError, BlankError), match=r"x (does not look like a fundus|is blank)"
    ):
        doubt(OTHERS[name]())


@pytest.mark.parametrize("size", [48, 128, 300])
def test_phantoms_pass_without_doubt_even_when_dark(size):
    for seed in range(10):
        assert doubt(phantom(seed, size)) == ""
    assert doubt(phantom(size=size) // 4) == ""


def test_a_cropped_or_washed_out_fundus_passes_with_a_doubt():
    pixels = phantom(size=256)
    assert "no round field" in doubt(pixels[60:200, 60:200])
    assert "little detail" in doubt(np.where(pixels > 0, pixels // 10 + [210, 150, 120], 0))


def with_atrophy(pixels, patches, radius):
    """A dark retina, on which patches of bare sclera shine."""
    dark, rng = pixels // 6, np.random.default_rng(0)
    for centre in rng.integers(80, 176, (patches, 2)).tolist():
        cv2.circle(dark, centre, radius, (235, 225, 215), -1)
    return dark


DEGRADED = {
    "one patch of atrophy": (lambda pixels: with_atrophy(pixels, 1, 55), "dark over most"),
    "scattered atrophy": (lambda pixels: with_atrophy(pixels, 25, 12), "dark|texture"),
    "nearly black": (lambda pixels: pixels // 30, "dark over most"),
    "a blue haze": (lambda pixels: np.where(pixels > 0, pixels // 4 + [70, 90, 110], 0), "colours"),
}


@pytest.mark.parametrize("name", DEGRADED)
def test_a_diseased_or_degraded_fundus_gets_a_doubt_and_no_refusal(name):
    change, reason = DEGRADED[name]
    assert re.search(reason, doubt(change(phantom(size=256))))


@pytest.mark.parametrize("folder", ["DeepDRiD/*/*validation/*/*", "IDRiD/B*/*/b*", "MFIDDR/*"])
def test_real_photographs_that_set_no_limit_are_not_refused(data_root, folder):
    files = sorted(data_root.glob(f"{folder}/*.jpg"))[::4]
    doubts = [doubt(read_photograph(file, 448)) for file in files]
    assert len(files) >= 8
    assert np.mean([bool(reason) for reason in doubts]) < 0.05
