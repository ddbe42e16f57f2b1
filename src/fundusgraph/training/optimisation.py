"""The optimiser, the learning-rate schedule and early stopping.

Schedules and stopping depend only on the step and the history, so a resumed run decides as an
uninterrupted one does.
"""

import math
from typing import Any

import torch
from timm.models._manipulate import group_with_matcher
from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError, TrainingError
from fundusgraph.metrics.history import History
from fundusgraph.models.backbones.base import backbones
from fundusgraph.study.recipe import Recipe


class DivergenceError(TrainingError):
    """A network's loss or output has stopped being finite."""


def learning_rate(recipe: Recipe, step: int, steps: int, history: History | None = None) -> float:
    """The learning rate at `step` of `steps`. Only the plateau schedule reads `history`.

    Frozen epochs keep one rate. It then rises in a line over `warmup` of the steps that are left,
    and follows the schedule from there.
    """
    peak, final = recipe.learning_rate, recipe.final_learning_rate
    epoch = step * recipe.epochs // steps
    if epoch < recipe.frozen_epochs:
        return recipe.frozen_learning_rate or peak
    frozen = recipe.frozen_epochs * steps // recipe.epochs
    step, rising = step - frozen, int(recipe.warmup * (steps - frozen))
    if step < rising:
        return peak * (step + 1) / (rising + 1)

    if recipe.schedule == "steps":
        return max(
            peak * recipe.rate_drop ** sum(epoch >= milestone for milestone in recipe.milestones),
            final,
        )
    if recipe.schedule == "plateau":
        return max(peak * recipe.rate_drop ** rate_drops(history or [], recipe), final)
    step, period = step - rising, max(steps - frozen - rising, 1)
    if recipe.schedule == "restarts":
        period = math.ceil(recipe.restart_epochs * steps / recipe.epochs)
        while step >= period:
            step, period = step - period, 2 * period
    cosine = (1 + math.cos(math.pi * step / period)) / 2
    return final + (peak - final) * cosine


def build_optimiser(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Build the recipe's Adam, AdamW or SGD, with its parameter groups.

    Vectors, and parameters that a module lists in `no_weight_decay`, do not decay. The backbone
    group trains at `backbone_rate_factor` times the rate: it holds the backbones, and the modules
    that any module lists in `backbone_group`. With `layer_decay`, each layer of a backbone trains
    at that share of the rate of the layer above.
    """
    listed = {
        f"{prefix}.{name}".lstrip(".")
        for prefix, module in model.named_modules()
        for name in getattr(module, "no_weight_decay", set)()
    }
    slow: list[nn.Module] = [*backbones(model)]
    slow += [
        part for module in model.modules() for part in getattr(module, "backbone_group", list)()
    ]
    paced = {parameter for module in slow for parameter in module.parameters()}
    depths = _depths(model) if recipe.layer_decay != 1 else {}
    factors = dict.fromkeys([1.0, recipe.backbone_rate_factor])
    members: dict[tuple[float, bool], list[Tensor]] = {
        (factor, decays): [] for factor in factors for decays in (True, False)
    }
    for name, parameter in model.named_parameters():
        factor = recipe.backbone_rate_factor if parameter in paced else 1.0
        factor *= recipe.layer_decay ** depths.get(parameter, 0)
        members.setdefault((factor, parameter.ndim > 1 and name not in listed), []).append(
            parameter
        )
    groups = [
        {"params": parameters, "weight_decay": recipe.weight_decay * decays, "rate_factor": factor}
        for (factor, decays), parameters in members.items()
    ]
    if recipe.optimiser == "sgd":
        # Not fused: that needs every parameter to have had its first gradient at the same step.
        return torch.optim.SGD(groups, lr=recipe.learning_rate, momentum=recipe.momentum)
    kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, lr=recipe.learning_rate, fused=True)


def update(
    optimiser: torch.optim.Optimizer, scaler: torch.GradScaler, rate: float, clip_norm: float | None
) -> None:
    """Set the learning rate, clip the accumulated gradients, and take an optimiser step."""
    for group in optimiser.param_groups:
        group["lr"] = rate * group.get("rate_factor", 1.0)
    if clip_norm:
        scaler.unscale_(optimiser)
        parameters = [p for group in optimiser.param_groups for p in group["params"]]
        nn.utils.clip_grad_norm_(parameters, clip_norm)
    scaler.step(optimiser)
    scaler.update()


def restore_optimiser(
    optimiser: torch.optim.Optimizer, scaler: torch.GradScaler, state: dict[str, Any]
) -> None:
    """Load the entries "optimiser" and "scaler" of a checkpoint."""
    optimiser.load_state_dict(state["optimiser"])
    if state["scaler"]:  # Empty if the run began in another precision.
        scaler.load_state_dict(state["scaler"])


def _depths(model: nn.Module) -> dict[Tensor, int]:
    """How many layers below the head each parameter of a backbone lies."""
    nets: list[Any] = [getattr(backbone, "net", None) for backbone in backbones(model)]
    if not nets or not all(hasattr(net, "group_matcher") for net in nets):
        raise ConfigError(
            "The recipe's layer_decay needs a backbone that lists its layers, as timm's do, and "
            f"{type(model).__name__} has none here. Set layer_decay to 1, or change backbone.name."
        )
    depths: dict[Tensor, int] = {}
    for net in nets:
        # The classifier is gone. A name that matches no layer stands for it, and is ranked last.
        named = [*net.named_parameters(), ("", None)]
        layers = group_with_matcher(named, net.group_matcher(coarse=False), reverse=True)
        depths |= {p: layers[""] - layers[name] for name, p in net.named_parameters()}
    return depths


def flat_epochs(history: History, metric: str) -> list[int]:
    """For each epoch, the number of epochs since the last improvement: 0 if it improved.

    Epochs are judged by the validation metric, or by the training loss where there is none.
    """
    name, sign = f"validation_{metric}", 1
    if all(epoch.get(name) is None for epoch in history):
        name, sign = "loss", -1
    best, flat, counts = -math.inf, 0, []
    for epoch in history:
        if (value := epoch.get(name)) is not None and sign * value > best:
            best, flat = sign * value, 0
        else:
            flat += 1
        counts.append(flat)
    return counts


def rate_drops(history: History, recipe: Recipe) -> int:
    """How often the plateau schedule has lowered the rate: once per `patience` flat epochs."""
    counts = flat_epochs(history, recipe.select_by)
    return sum(flat > 0 and flat % recipe.patience == 0 for flat in counts)


def has_stalled(history: History, recipe: Recipe) -> bool:
    """Whether to stop early, as the last `stop_after` epochs brought no improvement."""
    if not recipe.stop_after or not history:
        return False
    return flat_epochs(history, recipe.select_by)[-1] >= recipe.stop_after


def best_epoch(history: History, metric: str) -> int:
    """The epoch, counted from 1, with the best validation score. Among equals, the latest."""
    values = [epoch.get(f"validation_{metric}") for epoch in history]
    return max((-math.inf if v is None else v, n) for n, v in enumerate(values, 1))[1]
