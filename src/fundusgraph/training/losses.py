"""The grading losses that a recipe can name.

Each takes logits (eyes, grades), labels (eyes,) and the recipe, and returns a value for each eye.
To add one, list it in `LOSSES`, and add its name to the recipe's `loss` in the config schema.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.study.recipe import Recipe


def focal(logits: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    """The focal loss, (1 - p)^gamma * -ln p, where p is the probability of the true grade."""
    entropy = functional.cross_entropy(logits, labels, reduction="none")
    # At exactly 0, a power below 1 has an infinite gradient.
    one_minus_p = (-torch.expm1(-entropy)).clamp_min(1e-12)
    return one_minus_p**recipe.focal_gamma * entropy


def ordinal(logits: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    """The cross-entropy of "this grade or worse", summed over the grades above the first.

    A grade that is far off gets more of these questions wrong than a neighbouring one.
    """
    logs = logits.log_softmax(dim=1)
    below = logs.logcumsumexp(dim=1)[:, :-1]
    from_here = logs.flip(1).logcumsumexp(dim=1).flip(1)[:, 1:]
    reached = labels[:, None] > torch.arange(below.shape[1], device=labels.device)
    return -torch.where(reached, from_here, below).sum(dim=1)


def regression(logits: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    """The smooth L1 distance of the expected grade from the true one."""
    grades = torch.arange(logits.shape[1], device=logits.device)
    expected = (logits.softmax(dim=1) * grades).sum(dim=1)
    return functional.smooth_l1_loss(expected, labels.float(), reduction="none")


LOSSES: dict[str, Callable[[Tensor, Tensor, Recipe], Tensor]] = {
    "focal": focal,
    "ordinal": ordinal,
    "regression": regression,
}


def grading_loss(
    recipe: Recipe, logits: Tensor, labels: Tensor, weights: Tensor | float = 1
) -> Tensor:
    """The batch's mean of the recipe's loss, with each eye's value times its weight."""
    return (LOSSES[recipe.loss](logits.float(), labels, recipe) * weights).mean()
