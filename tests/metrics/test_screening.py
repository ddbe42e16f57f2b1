from dataclasses import replace

import numpy as np
import pytest

from fundusgraph.metrics.bootstrap import patient_counts, resample
from fundusgraph.metrics.intervals import intervals
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.metrics.screening import screening_values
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
    scores = screening_values(labels, np.array(chances), np.array([0, 1, 1, 1, 0], bool))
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
    (draws,) = resample([test], [*metrics, "qwk_views2"], 4)
    assert np.isnan(draws["qwk_views2"]).all()
    for number, counts in enumerate(next(patient_counts(test, 4)).T):
        drawn = np.repeat(np.arange(60), counts.astype(int))
        labels, chances = test.labels[drawn], test.probabilities[drawn]
        again = replace(test, labels=labels, probabilities=chances, by_views={1: fewer[drawn]})
        for metric in metrics:
            assert draws[metric][number] == pytest.approx(again.value(metric), abs=1e-6)


def test_an_interval_is_as_wide_as_the_binomial_one_and_needs_patients():
    test = predictions(400, 0)
    (low, high), accuracy = intervals(test, ["accuracy"])["accuracy"], test.value("accuracy")
    assert high - low == pytest.approx(3.92 * (accuracy * (1 - accuracy) / 400) ** 0.5, rel=0.06)
    assert intervals(predictions(6, 0), ["accuracy"]) == {"accuracy": None}
