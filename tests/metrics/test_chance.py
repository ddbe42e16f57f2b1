import numpy as np
import pytest

from fundusgraph.metrics.chance import permutation_test
from fundusgraph.metrics.predictions import Predictions


def answering(labels, predicted):
    return Predictions.pseudonymous("test", labels, np.array(labels), np.eye(3)[predicted])


def test_p_is_the_share_of_orders_that_do_as_well():
    """Of the 20 ways to place three 1s among six eyes, one is all right."""
    labels = [0, 0, 0, 1, 1, 1]
    chance = permutation_test([answering(labels, labels)])
    assert chance.p == pytest.approx(1 / 20, abs=0.02)
    assert chance.accuracy == pytest.approx(0.5, abs=0.02)


def test_always_naming_the_commonest_grade_is_chance():
    chance = permutation_test([answering([0] * 9 + [2], [0] * 10)])
    assert (chance.accuracy, chance.p) == (pytest.approx(0.9), 1)


def test_the_same_answers_five_times_are_no_more_evidence():
    split = answering([0, 1, 2] * 4, [0, 1, 2, 0, 1, 1, 2, 0, 0, 0, 2, 2])
    assert permutation_test([split] * 5).p == permutation_test([split]).p
