from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from fundusgraph.metrics.bootstrap import patient_counts, resample
from fundusgraph.metrics.calibration import Calibration, Screened, decide
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.intervals import intervals
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.metrics.resamples import Resamples
from fundusgraph.study.documents import check
from tests.metrics.test_calibration import eyes


def predictions(count, seed, temperature=1.0):
    return Predictions.pseudonymous("test", range(count), *eyes(count, temperature, seed))


def test_five_eyes_by_hand():
    labels = np.array([0, 1, 2, 2, 2])
    chances = [
        [0.95, 0.05, 0],
        [0.55, 0.25, 0.2],
        [0, 0.05, 0.95],
        [0.2, 0.22, 0.58],
        [0, 0.7, 0.3],
    ]
    referred = np.array([0, 1, 1, 1, 0], bool)
    screened = Screened(np.array(chances), referred, labels, np.argmax(chances, 1))
    once = np.ones((5, 1), np.float32)
    five = Resamples(labels, screened.grades, screened.probabilities, once, lambda: screened)
    scores = {
        name: metric.formula(five)[0] for name, metric in METRICS.items() if metric.grade is None
    }
    assert scores["referable_auc"] == 1
    assert scores["log_loss"] == pytest.approx(-np.log([0.95, 0.25, 0.95, 0.58, 0.3]).mean())
    assert scores["brier"] == pytest.approx((0.005 + 0.905 + 0.005 + 0.2648 + 0.98) / 5)
    assert scores["referable_sensitivity"] == pytest.approx(2 / 3)
    assert scores["referable_specificity"] == 1 / 2
    # Three bins: |2 - 1.9|, |1 - 1.13| and |0 - 0.7|.
    assert scores["calibration_error"] == pytest.approx(0.93 / 5)
    reviewed = [scores[f"accuracy_review{percent}"] for percent in (10, 20, 40)]
    assert reviewed == pytest.approx([3 / 5, 3 / 4, 2 / 3])


def test_the_threshold_and_temperature_come_from_validation_eyes_alone():
    test, validation = predictions(10_000, 0, 3), predictions(10_000, 1, 3)
    assert test.value("calibration_error") > 0.15
    assert test.value("referable_sensitivity") is None
    calibrated = replace(test, calibrated_on=validation)
    assert calibrated.value("calibration_error") < 0.04
    assert calibrated.value("referable_sensitivity") == pytest.approx(0.9, abs=0.015)
    relabelled = replace(calibrated, labels=test.labels[::-1])
    assert (relabelled.screened[1] == calibrated.screened[1]).all()


def test_a_resample_scores_as_the_drawn_eyes_do():
    fewer = eyes(60, seed=5)[1]
    test = replace(predictions(60, 0), calibrated_on=predictions(50, 1), by_views={1: fewer})
    metrics = ["referable_sensitivity", "referable_specificity", "calibration_error", "qwk_views1"]
    metrics += ["referable_auc", "log_loss", "brier"]
    (draws,) = resample([test], [*metrics, "qwk_views2"], 4)
    assert np.isnan(draws["qwk_views2"]).all()
    for number, counts in enumerate(next(patient_counts(test, 4)).T):
        drawn = np.repeat(np.arange(60), counts.astype(int))
        labels, chances = test.labels[drawn], test.probabilities[drawn]
        again = replace(test, labels=labels, probabilities=chances, by_views={1: fewer[drawn]})
        for metric in metrics:
            assert draws[metric][number] == pytest.approx(again.value(metric), abs=1e-5)


def test_an_interval_is_as_wide_as_the_binomial_one_and_needs_patients():
    test = predictions(400, 0)
    (low, high), accuracy = intervals(test, ["accuracy"])["accuracy"], test.value("accuracy")
    assert high - low == pytest.approx(3.92 * (accuracy * (1 - accuracy) / 400) ** 0.5, rel=0.06)
    assert intervals(predictions(6, 0), ["accuracy"]) == {"accuracy": None}


def test_the_ranking_and_the_loss_are_scikit_learns():
    test = predictions(300, 2)
    risk = test.probabilities[:, 2:].sum(axis=1)
    assert test.value("referable_auc") == pytest.approx(roc_auc_score(test.labels >= 2, risk))
    assert test.value("log_loss") == pytest.approx(log_loss(test.labels, test.probabilities), 1e-5)


def test_a_log_loss_over_one_has_an_interval():
    test = predictions(300, 2, temperature=5)
    low, high = intervals(test, ["log_loss"])["log_loss"]
    losses = -np.log(test.probabilities[np.arange(300), test.labels])
    assert 1 < low < losses.mean() < high
    assert high - low == pytest.approx(3.92 * losses.std() / 300**0.5, rel=0.1)


def test_the_config_schema_accepts_every_metric_as_a_column():
    table = {"dataset": "some", "rows": ["some"], "columns": list(METRICS)}
    assert check(table, "table", "the test") is None


def test_a_metrics_sample_size_counts_only_the_patients_that_it_rests_on():
    labels, predicted = np.array([0, 0, 0, 2, 2, 4]), [0, 2, 2, 2, 0, 2]
    test = Predictions.pseudonymous("test", [*"aabcde"], labels, np.eye(5)[predicted])
    sizes = {"qwk": 5, "sensitivity_0": 2, "precision_2": 4, "specificity_4": 4, "auc_4": 1}
    sizes |= {"referable_sensitivity": 3, "referable_specificity": 2, "referable_auc": 5}
    assert {name: test.sample_size(name) for name in sizes} == sizes


def shrunk(expected):
    """Probabilities on the grades 0 and 4 alone, with these expected grades."""
    share = np.array(expected, np.float32)[:, None] / 4
    return np.hstack([1 - share, np.zeros((len(share), 3), np.float32), share])


def test_cut_points_give_each_grade_as_often_as_validation_eyes_have_it():
    labels, expected = np.array([0, 0, 1, 2, 3, 4]), [1.0, 1.2, 1.4, 1.6, 1.8, 2.2]
    validation = Predictions.pseudonymous("validation", range(6), labels, shrunk(expected))
    test = Predictions.pseudonymous("test", range(3), labels[:3], shrunk([0.5, 1.45, 3]))
    assert validation.calibrated(validation, "cut_points").grades.tolist() == labels.tolist()
    assert test.calibrated(validation, "cut_points").grades.tolist() == [0, 1, 4]
    assert test.calibrated(validation, "most_probable").grades.tolist() == [0, 0, 4]


def test_the_rounded_grade_is_the_one_nearest_to_the_expected_grade():
    probabilities = np.array([[0.4, 0, 0.3, 0, 0.3], [0.6, 0.4, 0, 0, 0], [0, 0, 0.1, 0.2, 0.7]])
    cuts = Calibration.fit(np.zeros(0, int), np.zeros((0, 5)), "rounded").cuts
    assert decide(probabilities, cuts).tolist() == [2, 0, 4]


def test_cut_points_keep_their_order_whichever_grades_validation_eyes_lack():
    rng = np.random.default_rng(0)
    for _ in range(30):
        labels = rng.choice(rng.choice(5, rng.integers(1, 5), replace=False), 12)
        chances = rng.dirichlet(np.ones(5), 12).astype(np.float32)
        validation = Predictions.pseudonymous("validation", range(12), labels, chances)
        validation = validation.calibrated(validation, "cut_points")
        assert list(validation.calibration.cuts) == sorted(validation.calibration.cuts)
        assert sorted(validation.grades) == sorted(labels)
