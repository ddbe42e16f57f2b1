import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from fundusgraph.metrics.segmentation import PooledPrecisionRecall, dice


@given(seed=st.integers(0, 1000), levels=st.sampled_from([1, 7, 5000]))
def test_pooled_aupr_is_the_average_precision_of_all_pixels(seed, levels):
    rng = np.random.default_rng(seed)
    maps = (np.rint(rng.random((3, 20, 20)) * levels) / levels).astype(np.float32)
    truth = rng.random(maps.shape) < maps * [[[0.5]], [[0.1]], [[0]]]
    curve = PooledPrecisionRecall()
    for pair in zip(maps, truth, strict=True):
        curve.add(*pair)
    assert curve.area == pytest.approx(average_precision_score(truth.ravel(), maps.ravel()))


def test_aupr_is_undefined_without_a_true_pixel():
    curve = PooledPrecisionRecall()
    curve.add(np.ones(3, np.float32), np.zeros(3, bool))
    assert curve.area is None


def test_dice():
    assert dice(np.array([1, 1, 1, 0], bool), np.array([0, 1, 0, 0], bool)) == 0.5
    assert dice(np.zeros(2, bool), np.zeros(2, bool)) == 1
