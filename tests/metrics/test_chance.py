import numpy as np
import pytest
from scipy.special import softmax

from fundusgraph.metrics.chance import permutation_test
from fundusgraph.metrics.predictions import Predictions

DDR_SHARES = [0.5, 0.05, 0.36, 0.02, 0.07]


def answering(labels, probabilities):
    return Predictions.pseudonymous("test", list(labels), np.array(labels), probabilities)


def guessing(seed, signal=0.0, eyes=600):
    rng = np.random.default_rng(seed)
    labels = rng.choice(5, eyes, p=DDR_SHARES)
    logits = np.log(DDR_SHARES) + rng.uniform(0, 0.1, (eyes, 5)) + signal * np.eye(5)[labels]
    return answering(labels, softmax(logits, axis=1))


def test_p_is_the_share_of_orders_that_do_as_well():
    """Of the 20 ways to place three 2s among six eyes, one is all right."""
    labels = [0, 0, 0, 2, 2, 2]
    evidence = permutation_test([answering(labels, np.eye(3)[labels])])
    assert (evidence.auc, evidence.p) == (1, pytest.approx(1 / 20, abs=0.02))


def test_a_leak_too_faint_to_change_any_answer_is_found():
    split = guessing(0, signal=0.02)
    assert not split.probabilities.argmax(axis=1).any()
    evidence = permutation_test([split])
    assert evidence.auc == pytest.approx(split.scores.summary["auc_macro"])
    assert evidence.p == 0.001


def test_without_a_leak_p_is_uniform():
    found = np.array([permutation_test([guessing(seed, eyes=80)]).p for seed in range(40)])
    assert 0.35 < found.mean() < 0.65
    assert (found <= 0.05).sum() <= 5


def test_the_same_answers_five_times_are_no_more_evidence():
    assert permutation_test([guessing(1)] * 5) == permutation_test([guessing(1)])


def test_one_grade_gives_no_test():
    assert permutation_test([answering([1, 1], np.eye(3)[[0, 1]])]) is None
