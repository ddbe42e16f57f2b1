"""The loss, the optimiser and its schedule."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.study.specs import Recipe


def focal_loss(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """The mean of (1 - p)^gamma * -ln p, where p is the probability of the true grade."""
    entropy = functional.cross_entropy(logits.float(), labels, reduction="none")
    # At exactly 0, a power below 1 has an infinite gradient.
    doubt = (-torch.expm1(-entropy)).clamp_min(1e-12)
    return (doubt**gamma * entropy).mean()


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    """A linear rise over the first `warmup` of all steps, then half a cosine down to zero."""
    rising = int(recipe.warmup * steps)
    if step < rising:
        return recipe.learning_rate * (step + 1) / (rising + 1)
    return recipe.learning_rate * (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def build_optimiser(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Fused Adam or AdamW. Vectors, and what a module lists in `no_weight_decay`, do not decay."""
    listed = {
        f"{prefix}.{name}".lstrip(".")
        for prefix, module in model.named_modules()
        for name in getattr(module, "no_weight_decay", set)()
    }
    decayed: list[Tensor] = []
    spared: list[Tensor] = []
    for name, parameter in model.named_parameters():
        (spared if parameter.ndim <= 1 or name in listed else decayed).append(parameter)
    groups = [
        {"params": decayed, "weight_decay": recipe.weight_decay},
        {"params": spared, "weight_decay": 0.0},
    ]
    kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, lr=recipe.learning_rate, fused=True)
