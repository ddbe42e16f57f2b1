from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fundusgraph.core.errors import DataError, FormatError
from fundusgraph.data.cache import ABSENT, ImageCache, build_cache
from fundusgraph.data.datasets.deepdrid import read_deepdrid
from fundusgraph.data.preparation import prepare
from fundusgraph.study.recipe import Preparation
from tests.helpers import write_deepdrid

SMALL = Preparation(32)


@pytest.fixture
def manifest(tmp_path):
    return read_deepdrid(write_deepdrid(tmp_path / "data", {1: (0, 1), 2: (2, 2)}, {3: (0, 4)}))


@pytest.mark.parametrize("threads", [1, 3])
def test_each_view_is_cached_as_it_would_be_prepared_alone(tmp_path, manifest, threads):
    manifest = manifest.with_checksums()
    build_cache(manifest, SMALL, tmp_path / "cache", threads)
    cache = ImageCache(tmp_path / "cache")
    assert isinstance(cache.pixels, np.memmap)
    expected = [
        [prepare(manifest.root / image, SMALL).pixels for image in sample.images]
        for sample in manifest.samples
    ]
    np.testing.assert_array_equal(cache.pixels[cache.rows(manifest, manifest.samples)], expected)
    lacking = replace(manifest.samples[0], images=(None, manifest.samples[0].images[1]))
    assert cache.rows(manifest, [lacking]).tolist() == [[ABSENT, 1]]


def test_every_bad_photograph_is_named_at_once_and_no_cache_is_left(tmp_path, manifest):
    Image.new("RGB", (50, 50)).save(manifest.root / manifest.images[1])
    (manifest.root / manifest.images[6]).write_text("not a picture")
    with pytest.raises(DataError, match=r"(?s)2 of 12.*1_l2\.jpg is blank.*2_r1\.jpg is not a"):
        build_cache(manifest.with_checksums(), SMALL, tmp_path / "out/cache")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_cut_cache_is_refused(tmp_path, manifest):
    build_cache(manifest.with_checksums(), SMALL, tmp_path / "cache")
    with (tmp_path / "cache/images.npy").open("r+b") as file:
        file.truncate(5000)
    with pytest.raises(FormatError, match=r"images\.npy is damaged"):
        ImageCache(tmp_path / "cache")
