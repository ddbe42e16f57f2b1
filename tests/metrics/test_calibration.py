import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from fundusgraph.metrics.calibration import Calibration, first_referable, referable_probability


def eyes(count, temperature=1.0, seed=0):
    """Labels drawn from true probabilities, and those probabilities made too sharp or too flat."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, (count, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return labels, softmax(logits * temperature, axis=1).astype(np.float32)


@pytest.mark.parametrize("temperature", [0.4, 1, 3])
def test_the_temperature_undoes_a_known_distortion(temperature):
    found = Calibration.fit(*eyes(5000, temperature)).temperature
    assert found == pytest.approx(temperature, rel=0.05)


def test_scaling_by_hand():
    scaled = Calibration(0.5).apply(np.array([[0.6, 0.2, 0.2, 0]]))
    assert scaled[0] == pytest.approx([9 / 11, 1 / 11, 1 / 11, 0])


def test_eight_right_answers_do_not_make_a_model_certain():
    labels = np.arange(8) % 2
    calibration = Calibration.fit(labels, np.where(labels[:, None] == [0, 1], 0.6, 0.4))
    assert calibration.confidences == pytest.approx([0.9] * 8, abs=1e-3)


@given(seed=st.integers(0, 1000), sensitivity=st.floats(0.01, 1))
def test_calibration_keeps_each_grade_and_reaches_the_sensitivity_on_validation_eyes(
    seed, sensitivity
):
    labels, probabilities = eyes(40, 2, seed)
    calibration = Calibration.fit(labels, probabilities)
    scaled = calibration.apply(probabilities)
    assert (scaled.argmax(axis=1) == probabilities.argmax(axis=1)).all()
    referred = referable_probability(scaled) >= calibration.threshold(sensitivity)
    assert referred[labels >= 2].mean() >= sensitivity


def test_the_threshold_gives_its_sensitivity_on_new_eyes():
    # With uniform risks, a threshold is also the share of new referable eyes that it misses.
    draws = np.sort(np.random.default_rng(0).random((4000, 29)), axis=1)
    missed = [Calibration(referable=tuple(risks)).threshold(0.9) for risks in draws]
    assert np.mean(missed) == pytest.approx(0.1, abs=0.003)


def test_the_share_for_review_lies_below_the_least_confidence():
    calibration = Calibration(confidences=tuple(np.linspace(0.3, 0.9, 20)))
    for share in (0, 0.1, 0.35, 1):
        least = calibration.least_confidence(share)
        assert np.mean(np.array(calibration.confidences) < least) == share
    assert calibration.least_confidence(0) == 0


def test_without_validation_eyes_nothing_is_changed_or_known():
    calibration = Calibration.fit(np.zeros(0, int), np.zeros((0, 5)))
    assert (calibration.temperature, calibration.threshold()) == (1, None)
    assert calibration.least_confidence() is None
    assert Calibration.fit(np.zeros(3, int), np.full((3, 5), 0.2)).threshold() is None


def test_referable_is_the_third_grade_or_on_a_scale_of_two_the_second():
    assert [first_referable(n) for n in (2, 3, 5)] == [1, 2, 2]
