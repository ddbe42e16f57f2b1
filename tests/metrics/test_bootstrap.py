import numpy as np
import pytest

from fundusgraph.metrics import bootstrap
from fundusgraph.metrics.bootstrap import patient_counts, patient_numbers, resample
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.metrics.scores import score


def predictions(eyes, seed=0):
    """Predictions with ties, a rare grade, an absent grade, and patients of unequal size."""
    rng = np.random.default_rng(seed)
    labels = np.array([3, *np.random.default_rng(0).integers(3, size=eyes - 1)])
    chances = (rng.integers(4, size=(eyes, 5)) + 2 * np.eye(5)[labels]).astype(np.float32)
    patients = np.random.default_rng(0).integers(eyes // 2, size=eyes)
    return Predictions.pseudonymous("test", list(patients), labels, chances)


@pytest.mark.parametrize("eyes", [4, 30])
def test_every_score_is_that_of_the_drawn_patients_eyes_scored_directly(eyes):
    test = predictions(eyes)
    (draws,) = resample([test], test.scores.flat(), resamples=25)
    (counts,) = patient_counts(test, 25)
    for number, drawn_counts in enumerate(counts.T.astype(int)):
        drawn = np.repeat(np.arange(eyes), drawn_counts[patient_numbers(test)])
        direct = score(test.labels[drawn], probabilities=test.probabilities[drawn]).flat()
        found = {k: None if np.isnan(v[number]) else float(v[number]) for k, v in draws.items()}
        assert found == pytest.approx(direct, abs=1e-6)


def test_a_resample_draws_as_many_patients_as_there_are_and_each_equally_often():
    test = predictions(30)
    (counts,) = patient_counts(test)
    assert set(counts.sum(axis=0)) == {len(set(test.patients))}
    assert counts.mean(axis=1) == pytest.approx(1, abs=0.1)


def test_draws_depend_neither_on_the_other_models_nor_on_the_size_of_a_block(monkeypatch):
    first, second = predictions(30, seed=1), predictions(30, seed=2)
    together = resample([first, second], ["qwk", "auc_1"], resamples=50)[1]
    monkeypatch.setattr(bootstrap, "_BLOCK", 7 * 30)
    (alone,) = resample([second], ["qwk", "auc_1"], resamples=50)
    np.testing.assert_equal(alone, together)
