import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, binomtest, t

from fundusgraph.metrics.proportions import proportion


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_single_eyes_have_scipys_exact_interval_and_a_twin_of_each_adds_nothing(hits):
    expected = tuple(binomtest(sum(hits), len(hits)).proportion_ci(method="exact"))
    patients = list(range(len(hits)))
    assert proportion(hits, patients)["interval"] == pytest.approx(expected, abs=1e-9)
    assert proportion(hits * 2, patients * 2)["interval"] == pytest.approx(expected, abs=1e-9)


def test_the_design_effect_by_hand():
    # Of 20 patients, 6 have two hits, 8 one and 6 none. So the share is a half, and its variance is
    # 12 / 40^2 * 20 / 19, which 0.25 / that = 95 / 3 independent eyes would have. Korn and
    # Graubard shrink that size, as the variance has 19 degrees of freedom and not 39.
    hits = [True] * 12 + [True, False] * 8 + [False] * 12
    half = 95 / 6 * (t.ppf(0.975, 39) / t.ppf(0.975, 19)) ** 2
    expected = beta.ppf(0.025, half, half + 1), beta.ppf(0.975, half + 1, half)
    assert proportion(hits, np.arange(40) // 2)["interval"] == pytest.approx(expected)


def test_eyes_that_disagree_never_count_for_more_than_their_number():
    expected = tuple(binomtest(20, 40).proportion_ci(method="exact"))
    for hits in ([True, False] * 20, [True, True, False, False] + [True, False] * 18):
        assert proportion(hits, np.arange(40) // 2)["interval"] == pytest.approx(expected)


def test_the_ends_of_the_scale_and_no_eyes():
    assert proportion([True], ["a"])["interval"] == pytest.approx((0.025, 1))
    assert proportion([False] * 4, list("aabb"))["interval"] == pytest.approx((0, 1 - 0.025**0.5))
    assert proportion([], []) == {"count": 0, "total": 0, "value": None, "interval": None}


@pytest.mark.parametrize(("patients", "share"), [(4, 0.8), (30, 0.95), (100, 0.8)])
def test_intervals_cover_the_truth_when_a_patients_eyes_mostly_agree(patients, share):
    rng, owners, covered = np.random.default_rng(0), np.arange(2 * patients) // 2, []
    for _ in range(600):
        eyes = rng.random((patients, 2)) < share
        eyes[:, 1] = np.where(rng.random(patients) < 0.7, eyes[:, 0], eyes[:, 1])
        low, high = proportion(eyes.ravel(), owners)["interval"]
        covered.append(low <= share <= high)
    assert np.mean(covered) >= 0.94
