from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from fundusgraph.metrics.folds import OutOfFold
from fundusgraph.metrics.intervals import Estimate, estimate_out_of_fold
from tests.reporting.invented import generator, guess


def invented_fold(number, eyes):
    """A fold whose skill is its number, so that each is calibrated differently."""
    rng = generator(number)
    test, validation, fewer = (
        guess(np.arange(eyes) % 5, np.arange(eyes) // 2, number, rng) for _ in range(3)
    )
    by_views = {1: fewer.probabilities, 2: test.probabilities}
    return replace(test, by_views=by_views).calibrated(validation, "cut_points")


FOLDS = [invented_fold(1, 30), invented_fold(2, 40), invented_fold(3, 50)]


@pytest.mark.parametrize("metric", ["accuracy", "accuracy_views1", "log_loss", "brier"])
def test_a_mean_over_eyes_is_that_of_each_fold_by_its_own_calibration(metric):
    expected = np.average([fold.value(metric) for fold in FOLDS], weights=[30, 40, 50])
    assert OutOfFold.of(FOLDS).value(metric) == pytest.approx(expected)


def test_eyes_are_referred_by_their_own_fold_and_its_patients_are_no_others():
    pooled = OutOfFold.of(FOLDS)
    referred = sum(fold.screened.referred[fold.labels >= 2].sum() for fold in FOLDS)
    assert pooled.value("referable_sensitivity") == pytest.approx(referred / 72)
    assert len(set(pooled.patients)) == 60


def test_leaving_a_fold_out_by_its_weights_is_pooling_the_others():
    pooled, metrics = OutOfFold.of(FOLDS), ["qwk", "auc_macro", "log_loss", "qwk_views1"]
    found = pooled.weighted_scores(metrics, pooled.without_each_fold)
    others = [OutOfFold.of(FOLDS[:n] + FOLDS[n + 1 :]) for n in range(3)]
    for metric in metrics:
        assert found[metric] == pytest.approx([rest.value(metric) for rest in others])


def test_where_the_folds_differ_most_the_test_is_students_t_test_of_the_folds():
    leads = np.array([0.02, 0.05, -0.01, 0.04])
    draws = np.array([-1e-3, 1e-3], np.float32)
    found = estimate_out_of_fold(leads.mean(), draws, (leads.sum() - leads) / 3, patients=100)
    assert found.p == pytest.approx(stats.ttest_1samp(leads, 0).pvalue)


def test_the_detectable_effect_has_a_power_of_four_in_five():
    assert Estimate(0, 1, 1e9).detectable == pytest.approx(1.960 + 0.842, abs=1e-3)
    power = stats.nct.sf(stats.t.ppf(0.975, 4), 4, Estimate(0, 1, 4).detectable)
    assert power == pytest.approx(0.8, abs=0.02)


def simulate(rng, lead, run_sd, folds=5, patients=60):
    """The difference in accuracy of two methods, each of whose runs may turn out well or badly."""
    edge = lead / 2 + rng.choice([-0.2, 0.2], (folds, patients)) + rng.normal(0, run_sd, (folds, 1))
    first, second = (rng.random(edge.shape) < 0.5 + sign * edge for sign in (1, -1))
    each = first.astype(np.float32) - second
    draws = each.ravel()[rng.integers(each.size, size=(100, each.size))].mean(axis=1)
    without = (each.sum() - each.sum(axis=1, dtype=np.float64)) / (each.size - patients)
    return estimate_out_of_fold(float(each.mean()), draws, without, each.size)


@pytest.mark.parametrize("lead", [0, 0.1])
@pytest.mark.parametrize("run_sd", [0, 0.05, 0.1])
def test_about_one_interval_in_twenty_misses_the_true_difference(lead, run_sd):
    rng = np.random.default_rng(0)
    found = [simulate(rng, lead, run_sd).interval for _ in range(1000)]
    rate = np.mean([not low <= lead <= high for low, high in found])
    assert 0.015 < rate < 0.075
