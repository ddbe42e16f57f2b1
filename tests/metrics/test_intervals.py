import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from fundusgraph.metrics.intervals import Estimate, estimate, holm, permutation_test
from fundusgraph.metrics.predictions import Predictions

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


def test_an_interval_that_only_shows_the_lack_of_splits_is_withheld():
    # A QWK of 0.6, give or take 12.7 * 0.2, would run from -99.9 to 100.
    assert Estimate(0.6, 0.2, 1).interval_within(-1) is None
    assert Estimate(0.6, 0.2, 1).interval_within(0, np.inf) is None
    assert Estimate(0.6, 0.2, 3).interval_within(-1) is None
    # Two splits that agree say something, and from five on the width is the data's doing.
    assert Estimate(0.6, 0.002, 1).interval_within(-1) == pytest.approx((0.574, 0.625), abs=1e-3)
    assert Estimate(0.6, 0.2, 4).interval_within(-1) == pytest.approx((-0.173, 0.916), abs=1e-3)


def simulate(rng, splits, patients, run_sd, fraction):
    """The lead of one of two equally good models, each of which suits some patients better.

    With `fraction` under 1, each split tests on another draw, and is resampled by itself.
    """
    pool = round(patients / fraction)
    suits = rng.choice([-0.4, 0.4], pool)
    values, draws = [], []
    drawn = rng.integers(patients, size=(100, patients))
    for _ in range(splits):
        tested = suits
        if fraction < 1:
            tested, drawn = (
                rng.permutation(suits)[:patients],
                rng.integers(patients, size=drawn.shape),
            )
        edge = tested + rng.normal(0, run_sd)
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
    misses = [not lead.interval[0] <= 0 <= lead.interval[1] for lead in found]
    assert misses == [lead.p < 0.05 for lead in found]
    assert 0.015 < np.mean(misses) < 0.075


DDR_SHARES = [0.5, 0.05, 0.36, 0.02, 0.07]


def predicted(labels, probabilities):
    return Predictions.pseudonymous("test", list(labels), np.array(labels), probabilities)


def guessing(seed, signal=0.0, eyes=600):
    rng = np.random.default_rng(seed)
    labels = rng.choice(5, eyes, p=DDR_SHARES)
    logits = np.log(DDR_SHARES) + rng.uniform(0, 0.1, (eyes, 5)) + signal * np.eye(5)[labels]
    return predicted(labels, softmax(logits, axis=1))


def test_p_is_the_share_of_orders_that_do_as_well():
    """Of the 20 ways to place three 2s among six eyes, one is all right."""
    labels = [0, 0, 0, 2, 2, 2]
    result = permutation_test([predicted(labels, np.eye(3)[labels])])
    assert (result.auc, result.p) == (1, pytest.approx(1 / 20, abs=0.02))


def test_a_leak_too_faint_to_change_any_answer_is_found():
    split = guessing(0, signal=0.02)
    assert not split.probabilities.argmax(axis=1).any()
    result = permutation_test([split])
    assert result.auc == pytest.approx(split.scores.summary["auc_macro"])
    assert result.p == 0.001


def test_without_a_leak_p_is_uniform():
    found = np.array([permutation_test([guessing(seed, eyes=80)]).p for seed in range(40)])
    assert 0.35 < found.mean() < 0.65
    assert (found <= 0.05).sum() <= 5


def test_the_same_answers_five_times_are_no_more_evidence():
    assert permutation_test([guessing(1)] * 5) == permutation_test([guessing(1)])


def test_one_grade_gives_no_test():
    assert permutation_test([predicted([1, 1], np.eye(3)[[0, 1]])]) is None
