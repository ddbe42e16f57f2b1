import numpy as np
import pytest
from scipy import stats

from fundusgraph.metrics.uncertainty import Estimate, estimate, holm

# Orthogonal, with mean 0 and variance 1.
WAVES = np.sqrt(3 / 4) * np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float32)


def test_holm_steps_down_and_never_lets_a_larger_p_pass_a_smaller():
    # Times 5, 4, 3, 2 and 1 in ascending order: .025, .04, .09, .08, .9.
    found = holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.005, "e": 0.9})
    assert found == pytest.approx({"a": 0.04, "b": 0.09, "c": 0.09, "d": 0.025, "e": 0.9})
    assert holm({"a": 0.6, "b": 0.7}) == {"a": 1, "b": 1}


def test_where_only_the_runs_vary_it_is_students_t_test():
    values = [0.02, 0.05, -0.01, 0.04]
    found = estimate(values, np.zeros((4, 10), np.float32), patients=100)
    direct = stats.ttest_1samp(values, 0)
    assert found.p == pytest.approx(direct.pvalue)
    assert found.interval == pytest.approx(tuple(direct.confidence_interval()))


@pytest.mark.parametrize(
    ("values", "draws", "overlap", "variance"),
    [
        ([0], WAVES[:1], 0, 1),
        ([0, 0], WAVES[[0, 0]], 0, 1),  # Two equal runs on the same patients are one.
        ([0, 0], WAVES[:2], 0, 1 / 2),
        ([0, 0], WAVES[:2], 0.2, 0.8 / 2 + 0.2),
        ([0, 0], WAVES[[0, 0]], 0.2, 1),
        ([-2, 2], WAVES[[0, 0]], 0, 8 / 2 + 1),
    ],
)
def test_splits_average_away_only_what_they_do_not_share(values, draws, overlap, variance):
    assert estimate(values, draws, 10**9, overlap).error ** 2 == pytest.approx(variance)


def test_too_little_gives_no_estimate():
    assert estimate([0.5], WAVES[:1], patients=9) is None
    assert estimate([1.0], np.ones((1, 10), np.float32), patients=50) is None
    draws = np.linspace(0, 1, 20, dtype=np.float32)[None]
    draws[0, :2] = np.nan
    assert estimate([0.5], draws, patients=50).freedom == pytest.approx(49)
    draws[0, 2] = np.nan
    assert estimate([0.5], draws, patients=50) is None


def test_an_interval_keeps_to_the_scores_range():
    # The logit of 0.9 is 2.197, give or take 1.96 * 0.09 / (0.9 * 0.1).
    assert Estimate(0.9, 0.09, 1e9).interval_within(0) == pytest.approx((0.559, 0.985), abs=1e-3)
    assert Estimate(0.8, 0.18, 1e9).interval_within(-1) == pytest.approx((0.118, 0.969), abs=1e-3)
    assert Estimate(1.0, 0.09, 1e9).interval_within(0) is None


def simulate(rng, splits, patients, run_sd, fraction):
    """The lead of one of two equally good models, each of which suits some patients better.

    With `fraction` under 1, each split tests on another draw, and is resampled by itself.
    """
    pool = round(patients / fraction)
    suits = rng.choice([-0.4, 0.4], pool)
    values, draws = [], []
    drawn = rng.integers(patients, size=(100, patients))
    for _ in range(splits):
        own = suits
        if fraction < 1:
            own, drawn = rng.permutation(suits)[:patients], rng.integers(patients, size=drawn.shape)
        edge = own + rng.normal(0, run_sd)
        first, second = (rng.random(patients) < 0.5 + sign * edge for sign in (1, -1))
        lead = first.astype(np.float32) - second
        values.append(float(lead.mean()))
        draws.append(lead[drawn].mean(axis=1))
    return estimate(values, np.array(draws), patients, fraction % 1)


@pytest.mark.parametrize(
    ("splits", "patients", "run_sd", "fraction"),
    [(1, 15, 0, 1), (5, 60, 0, 1), (5, 60, 0.15, 1), (5, 60, 0, 0.2), (5, 60, 0.15, 0.2)],
)
def test_about_one_interval_in_twenty_misses_a_true_difference_of_nothing(
    splits, patients, run_sd, fraction
):
    rng = np.random.default_rng(0)
    found = [simulate(rng, splits, patients, run_sd, fraction) for _ in range(600)]
    misses = [not it.interval[0] <= 0 <= it.interval[1] for it in found]
    assert misses == [it.p < 0.05 for it in found]
    assert 0.015 < np.mean(misses) < 0.075
