import math

import pytest
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.documents import check
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.losses import LOSSES, grading_loss


def loss(name, probabilities, label, **recipe):
    logits = torch.tensor([probabilities]).log()
    return grading_loss(Recipe(loss=name, **recipe), logits, torch.tensor([label])).item()


def test_each_by_hand():
    assert loss("focal", [0.5, 0.5], 0) == pytest.approx(0.1733, abs=5e-5)
    assert loss("focal", [0.5, 0.5], 0, focal_gamma=0) == pytest.approx(math.log(2))
    # "1 or worse" has 0.8 and is true; "2 or worse" has 0.3 and is false.
    assert loss("ordinal", [0.2, 0.5, 0.3], 1) == pytest.approx(-math.log(0.8 * 0.7))
    # The expected grade is 1.1.
    assert loss("regression", [0.2, 0.5, 0.3], 1) == pytest.approx(0.1**2 / 2, abs=1e-6)
    assert loss("regression", [0.2, 0.5, 0.3], 0) == pytest.approx(0.6)


@pytest.mark.parametrize("name", ["ordinal", "regression"])
def test_a_far_grade_costs_more_than_a_near_one(name):
    near, far = [0.1, 0.7, 0.1, 0.05, 0.05], [0.1, 0.05, 0.1, 0.05, 0.7]
    assert loss(name, far, 0) > 2 * loss(name, near, 0)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("label", [0, 2])
def test_certainty_leaves_the_gradient_finite(name, label):
    logits = torch.tensor([[200.0, 0.0, -200.0]], requires_grad=True)
    grading_loss(Recipe(loss=name, focal_gamma=0.5), logits, torch.tensor([label])).backward()
    assert logits.grad.isfinite().all()


def test_a_recipe_can_name_those_of_the_table_and_no_other():
    for name in LOSSES:
        check({"loss": name}, "recipe", "the test")
    with pytest.raises(ConfigError, match="ordinal"):
        check({"loss": "ordnal"}, "recipe", "the test")
