"""Conformer's layers, named as in its checkpoints, and MVCINN's attention across views."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.backbones.base import Features
from fundusgraph.models.baselines.hybrid.blocks import Block, initialised
from fundusgraph.models.baselines.hybrid.inputs import readable
from fundusgraph.models.views import PresentViews

GROUPS = 4


class HeterogeneousConv(nn.Module):
    """A 3 x 3 convolution within each of four groups of channels, plus a 1 x 1 across all."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.grouped = nn.Conv2d(channels, channels, 3, stride, 1, groups=GROUPS, bias=False)
        self.pointwise = nn.Conv2d(channels, channels, 1, stride, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return self.grouped(maps) + self.pointwise(maps)


class Bottleneck(nn.Module):
    """ResNet's, a quarter as wide inside, with its stride on the 3 x 3 convolution."""

    def __init__(self, inputs: int, outputs: int, stride: int, heterogeneous: bool) -> None:
        super().__init__()
        inner = outputs // 4
        self.conv1 = nn.Conv2d(inputs, inner, 1, bias=False)
        self.conv2 = (
            HeterogeneousConv(inner, stride)
            if heterogeneous
            else nn.Conv2d(inner, inner, 3, stride, 1, bias=False)
        )
        self.conv3 = nn.Conv2d(inner, outputs, 1, bias=False)
        self.bn1, self.bn2, self.bn3 = _batch_norm(inner), _batch_norm(inner), _batch_norm(outputs)
        self.residual_conv: nn.Module = nn.Identity()
        self.residual_bn: nn.Module = nn.Identity()
        if inputs != outputs or stride > 1:
            self.residual_conv = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.residual_bn = _batch_norm(outputs)
        initialised(self)

    def forward(self, maps: Tensor, added: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output, and the activation after the 3 x 3 convolution. `added` enters before it."""
        inner = self.bn1(self.conv1(maps)).relu()
        inner = self.bn2(self.conv2(inner if added is None else inner + added)).relu()
        shortcut = self.residual_bn(self.residual_conv(maps))
        return (self.bn3(self.conv3(inner)) + shortcut).relu(), inner


class MapsToTokens(nn.Module):
    """Turn feature maps into tokens: average pooling by `ratio`, then a 1 x 1 convolution."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.conv_project = initialised(nn.Conv2d(channels, width, 1))
        self.ln = nn.LayerNorm(width, eps=1e-6)

    def forward(self, maps: Tensor, ratio: int) -> Tensor:
        # Averaging commutes with a 1 x 1 convolution, which costs less afterwards.
        cells = self.conv_project(functional.avg_pool2d(maps, ratio))
        return functional.gelu(self.ln(Features.from_map(cells).tokens))


class TokensToMaps(nn.Module):
    """Turn tokens into feature maps: a 1 x 1 convolution, then upsampling by `ratio`."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.conv_project = initialised(nn.Conv2d(width, channels, 1))
        self.bn = _batch_norm(channels)

    def forward(self, tokens: Features, ratio: int) -> Tensor:
        maps = self.bn(self.conv_project(tokens.to_map())).relu()
        return functional.interpolate(maps, scale_factor=ratio)


class CoupledBlock(nn.Module):
    """Bottlenecks A and B and a transformer block T, which exchange what they have found.

        x, m = A(x);  t = T(t);  x = B(x, up(t));  t = t + [class token of t; down(m)]

    Conformer adds down(m) before T. MVCINN adds it afterwards.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        strides: tuple[int, int],
        heterogeneous: bool,
        transformer: Block,
    ) -> None:
        super().__init__()
        (width,) = transformer.norm1.normalized_shape
        self.cnn_block = Bottleneck(inputs, outputs, strides[0], heterogeneous)
        self.fusion_block = Bottleneck(outputs, outputs, strides[1], heterogeneous)
        self.squeeze_block = MapsToTokens(outputs // 4, width)
        self.expand_block = TokensToMaps(width, outputs // 4)
        self.trans_block = transformer

    def forward(self, maps: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        maps, inner = self.cnn_block(maps)
        tokens = self.trans_block(tokens)
        side = math.isqrt(tokens.shape[1] - 1)
        ratio = maps.shape[2] // side
        maps, _ = self.fusion_block(maps, self.expand_block(Features(tokens, (side, side)), ratio))
        return maps, tokens + torch.cat([tokens[:, :1], self.squeeze_block(inner, ratio)], dim=1)


def _batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-6)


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
