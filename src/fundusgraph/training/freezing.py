"""Freezing the weights and batch statistics of a model's backbones."""

from torch import nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import Backbone
from fundusgraph.models.backbones.base import backbones
from fundusgraph.models.backbones.staged_vit import StagedViT
from fundusgraph.models.backbones.timm_adapter import STAGES
from fundusgraph.study.recipe import Recipe


class Freezer:
    """Freezes the recipe's `frozen_stages` for good, and whole backbones for `frozen_epochs`."""

    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        found = backbones(model)
        # Not so for frozen_stages, which a study sets for all its rows, with or without a backbone.
        if recipe.frozen_epochs and not found:
            raise ConfigError(
                f"The recipe's frozen_epochs freezes the backbone, but {type(model).__name__} has "
                "none. Set frozen_epochs to 0 in its recipe."
            )
        self._epochs = recipe.frozen_epochs
        self._always = [
            part for backbone in found for part in _first_stages(backbone, recipe.frozen_stages)
        ]
        for part in self._always:
            part.requires_grad_(False)
        self._at_first = found if recipe.frozen_epochs else []
        # Parameters that the model itself has frozen must stay frozen.
        self._thawing = [
            p for backbone in self._at_first for p in backbone.parameters() if p.requires_grad
        ]

    def start_epoch(self, epoch: int) -> None:
        """Freeze or unfreeze for this epoch. Call it after `model.train()`."""
        early = epoch < self._epochs
        for parameter in self._thawing:
            parameter.requires_grad_(not early)
        for part in (*self._always, *(self._at_first if early else ())):
            part.eval()


def _first_stages(backbone: Backbone, count: int) -> list[nn.Module]:
    """The stem and the first `count` stages, as timm's `feature_info` marks them."""
    if not count:
        return []
    if isinstance(backbone, StagedViT):
        return backbone.first_stages(count)
    net = getattr(backbone, "net", None)
    marks = list(getattr(net, "feature_info", ()))[-STAGES:]
    # A plain transformer marks its blocks, which all have one stride and are no stages.
    if net is None or len({mark["reduction"] for mark in marks}) < STAGES:
        raise ConfigError(
            f"The recipe's frozen_stages needs a timm backbone of {STAGES} stages, such as a "
            "ResNet, ConvNeXt or Swin. Set frozen_stages to 0, or change backbone.name."
        )
    parts, parent = [], net
    for name in marks[count - 1]["module"].split("."):
        names = [child for child, _ in parent.named_children()]
        parts += [parent.get_submodule(earlier) for earlier in names[: names.index(name)]]
        parent = parent.get_submodule(name)
    return [*parts, parent]
