"""The start of Conformer, with which MVCINN and SMVDR both begin."""

import inspect
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import Backbone, Features
from fundusgraph.models.baselines.hybrid.blocks import initialised
from fundusgraph.study.recipe import BackboneSpec

# Drop path rises linearly over Conformer's blocks, even where a method keeps only the first.
_CONFORMER_DEPTH = 12


class Trunk(Backbone):
    """ResNet's stem, then a token for each 16 x 16 pixels. There is no position embedding.

    Pictures are not normalised, as neither method's code does so.
    """

    def __init__(self, inputs: int, stem_width: int, width: int, drop_path_rate: float) -> None:
        super().__init__([0.0] * inputs, [1.0] * inputs)
        self.width, self._drop_path_rate = width, drop_path_rate
        self.conv1 = nn.Conv2d(inputs, stem_width, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(stem_width)
        self.trans_patch_conv = nn.Conv2d(stem_width, width, 4, stride=4)
        self.cls_token = nn.Parameter(nn.init.trunc_normal_(torch.empty(1, 1, width), std=0.02))
        initialised(self)

    def stem(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Maps (n, stem_width, size / 4, size / 4), and tokens with the class token first."""
        maps = functional.max_pool2d(self.bn1(self.conv1(images)).relu(), 3, stride=2, padding=1)
        cells = Features.from_map(self.trans_patch_conv(maps)).tokens
        return maps, torch.cat([self.cls_token.expand(len(cells), -1, -1), cells], dim=1)

    def drop_path(self, block: int) -> float:
        """The drop-path rate of a block, counted from 0."""
        return self._drop_path_rate * min(block / (_CONFORMER_DEPTH - 1), 1)

    def no_weight_decay(self) -> set[str]:
        return {"cls_token"}


AnyTrunk = TypeVar("AnyTrunk", bound=Trunk)


def build_trunk(
    model: nn.Module, spec: BackboneSpec, name: str, network: Callable[..., AnyTrunk]
) -> AnyTrunk:
    """Build `network` with the recipe's options, provided that the recipe names it as `name`."""
    if spec.name != name:
        raise ConfigError(
            f"{type(model).__name__} cannot use the backbone '{spec.name}'. Set the recipe's "
            f"backbone.name to '{name}'."
        )
    try:
        return network(**spec.options)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ConfigError(
            f"The backbone '{name}' cannot be built ({error}). Correct backbone.options, which "
            f"are {', '.join(inspect.signature(network).parameters)}."
        ) from None
