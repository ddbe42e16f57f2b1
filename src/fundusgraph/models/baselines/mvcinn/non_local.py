"""Attention among the convolutional maps of all views."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.backbones.base import Features
from fundusgraph.models.baselines.hybrid.blocks import initialised
from fundusgraph.models.baselines.hybrid.inputs import readable
from fundusgraph.models.views import PresentViews


class NonLocal(nn.Module):
    """x + BN(W softmax(theta phi^T) g), after Wang et al. (2018), on the views' tiled maps.

    phi and g are max-pooled by 2, across the seams but never over an absent view. Both the input
    and the result are packed maps (photographs, channels, side, side).
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.theta, self.phi, self.g = (nn.Conv2d(channels, channels // 2, 1) for _ in range(3))
        self.out = nn.Conv2d(channels // 2, channels, 1)
        self.norm = nn.BatchNorm2d(channels)
        initialised(self)

    def forward(self, maps: Tensor, views: PresentViews) -> Tensor:
        absent = ~readable(views.present)[..., None, None, None]
        offered = views.unpack(torch.cat([self.phi(maps), self.g(maps)], dim=1))
        tiled = tile(offered.masked_fill(absent, -torch.inf))
        pooled = Features.from_map(functional.max_pool2d(tiled, 2, ceil_mode=True)).tokens
        empty = pooled[..., :1].isneginf()
        keys, values = pooled.masked_fill(empty, 0).chunk(2, dim=2)

        queries = views.unpack(self.theta(maps)).permute(0, 1, 3, 4, 2)
        read = functional.scaled_dot_product_attention(
            queries.flatten(1, 3), keys, values, ~empty.mT, scale=1.0
        )
        read = views.pack(read.reshape(queries.shape)).permute(0, 3, 1, 2)
        return maps + self.norm(self.out(read))


def tile(maps: Tensor) -> Tensor:
    """(eyes, views, C, side, side) as one map an eye: four views in a square, others in a row."""
    rows = 2 if maps.shape[1] == 4 else 1
    return maps.unflatten(1, (rows, -1)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
