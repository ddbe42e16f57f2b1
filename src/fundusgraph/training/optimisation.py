"""The loss, the optimiser and its schedule."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.backbones import Backbone
from fundusgraph.study.specs import Recipe


def focal_loss(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """The mean of (1 - p)^gamma * -ln p, where p is the probability of the true grade."""
    entropy = functional.cross_entropy(logits.float(), labels, reduction="none")
    # At exactly 0, a power below 1 has an infinite gradient.
    doubt = (-torch.expm1(-entropy)).clamp_min(1e-12)
    return (doubt**gamma * entropy).mean()


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    """A linear rise over the first `warmup` of all steps, then half a cosine to the final rate."""
    rising = int(recipe.warmup * steps)
    if step < rising:
        return recipe.learning_rate * (step + 1) / (rising + 1)
    cosine = (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
    return recipe.final_learning_rate + (recipe.learning_rate - recipe.final_learning_rate) * cosine


def build_optimiser(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Fused Adam or AdamW. Vectors, and what a module lists in `no_weight_decay`, do not decay.

    Backbones, and the parts that a module lists in `paced_with_backbone`, learn at the recipe's
    `backbone_rate_factor` times the rate.
    """
    listed = {
        f"{prefix}.{name}".lstrip(".")
        for prefix, module in model.named_modules()
        for name in getattr(module, "no_weight_decay", set)()
    }
    slow = [module for module in model.modules() if isinstance(module, Backbone)]
    slow += [part for it in model.modules() for part in getattr(it, "paced_with_backbone", list)()]
    paced = {parameter for module in slow for parameter in module.parameters()}
    factors = dict.fromkeys([1.0, recipe.backbone_rate_factor])
    members: dict[tuple[float, bool], list[Tensor]] = {
        (factor, decays): [] for factor in factors for decays in (True, False)
    }
    for name, parameter in model.named_parameters():
        factor = recipe.backbone_rate_factor if parameter in paced else 1.0
        members[factor, parameter.ndim > 1 and name not in listed].append(parameter)
    groups = [
        {"params": own, "weight_decay": recipe.weight_decay * decays, "rate_factor": factor}
        for (factor, decays), own in members.items()
    ]
    kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, lr=recipe.learning_rate, fused=True)


def update(
    optimiser: torch.optim.Optimizer, scaler: torch.GradScaler, rate: float, clip_norm: float | None
) -> None:
    """Apply the gradients that have been accumulated."""
    for group in optimiser.param_groups:
        group["lr"] = rate * group.get("rate_factor", 1.0)
    if clip_norm:
        scaler.unscale_(optimiser)
        parameters = [p for group in optimiser.param_groups for p in group["params"]]
        nn.utils.clip_grad_norm_(parameters, clip_norm)
    scaler.step(optimiser)
    scaler.update()
