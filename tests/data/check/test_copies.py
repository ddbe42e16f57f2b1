import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from fundusgraph.data.check.copies import SIMILARITY, group_copies, similar_pairs
from fundusgraph.data.check.signature import LENGTH, sign
from fundusgraph.data.preparation import locate
from tests.helpers import fundus
from tests.miniatures import retina


def signature(image):
    pixels = np.asarray(image.convert("RGB"))
    return sign(pixels, locate(pixels, "", crop=True))


def recompressed(image, quality):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


CHANGES = {
    "recompressed": lambda image: recompressed(image, 40),
    "halved": lambda image: recompressed(image.resize((160, 160)), 75),
    "squeezed": lambda image: image.resize((320, 240)),
    "widened": lambda image: ImageOps.expand(image, (60, 0), image.getpixel((0, 0))),
    "darker": lambda image: image.point(lambda value: 0.7 * value),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_joins_its_original_and_no_other_eye(change):
    eyes = {f"{n}": retina(n, 320) for n in range(8)}
    eyes |= {f"{n} again": CHANGES[change](eyes[n]) for n in "0123"}
    groups = group_copies({name: signature(image) for name, image in eyes.items()})
    assert groups == {name: n for n in "0123" for name in (n, f"{n} again")}


def test_a_real_photograph_on_a_white_page_is_recognised(data_root):
    for file in sorted(data_root.glob("IDRiD/B*/1*/b*/*.jpg"))[:10]:
        image = Image.open(file)
        pasted = recompressed(ImageOps.expand(image, 60, "white"), 90)
        assert group_copies({"a": signature(image), "b": signature(pasted)}) == {"a": "a", "b": "a"}


def test_pictures_without_detail_are_not_taken_for_copies():
    discs = [Image.fromarray(fundus(colour=(200, 40 + 9 * n, 30))) for n in range(6)]
    assert group_copies({n: signature(recompressed(d, 75)) for n, d in enumerate(discs)}) == {}


def test_the_search_finds_what_comparing_all_pairs_finds():
    rng = np.random.default_rng(0)
    # As with real eyes, strangers have something in common.
    values = rng.normal(size=(3000, LENGTH)) + 0.5 * rng.normal(size=LENGTH)
    noise = np.linspace(0.1, 1.0, 300)[:, None] * rng.normal(size=(300, LENGTH))
    signatures = np.rint(20 * np.vstack([values, values[:300] + noise])).astype(np.int8)
    unit = signatures / np.linalg.norm(signatures.astype(float), axis=1, keepdims=True)
    expected = set(map(tuple, np.argwhere(np.triu(unit @ unit.T, 1) >= SIMILARITY).tolist()))
    assert 100 < len(expected) < 300
    assert {tuple(sorted(pair)) for pair in similar_pairs(signatures)} == expected


def test_a_group_far_larger_than_the_window_is_one_group():
    rng = np.random.default_rng(0)
    values = np.rint(20 * rng.normal(size=LENGTH) + rng.normal(size=(100, LENGTH))).astype(np.int8)
    assert group_copies({n: row.tobytes() for n, row in enumerate(values)}) == dict.fromkeys(
        range(100), 0
    )
