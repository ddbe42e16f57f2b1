"""U-Nets on any staged backbone."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.data.masks import LESIONS
from fundusgraph.models.backbones import build_staged_backbone
from fundusgraph.models.backbones.timm_adapter import STAGES
from fundusgraph.study.recipe import BackboneSpec
from fundusgraph.study.specs import SegmenterMethod

# What each task's output channels stand for.
STRUCTURES = {"lesions": LESIONS, "disc": ("disc",), "fovea": ("fovea",)}

_RESNET50_WIDTHS = (64, 256, 512, 1024, 2048)
_DETAIL_WIDTH = 16
# Nearly every pixel is background, and a network that starts by saying so learns sooner.
_FIRST_LOGIT = -4.0


class UNet(nn.Module):
    """A U-Net from RGB pictures (n, 3, size, size) in [0, 1] to logits of each structure."""

    def __init__(
        self, task: str, method: SegmenterMethod, backbone: BackboneSpec, size: int
    ) -> None:
        super().__init__()
        self.encoder = build_staged_backbone(backbone, size)
        self._stages = len(method.widths)
        channels = [self.encoder.stem_width(size), *self.encoder.channels[: self._stages]]
        decoder = {"light": LightDecoder, "paper": PaperDecoder}[method.decoder]
        self.decoder = decoder(channels, method.widths, len(STRUCTURES[task]))

    def unused_weights(self) -> set[str]:
        """The names of the tensors in the encoder's stages that are never run."""
        marks = list(getattr(getattr(self.encoder, "net", None), "feature_info", ()))[-STAGES:]
        idle = tuple(f"encoder.net.{mark['module']}." for mark in marks[self._stages :])
        return {name for name in self.state_dict() if name.startswith(idle)}

    def forward(self, pictures: Tensor) -> Tensor:
        features = [self.encoder.stem(pictures)]
        for index in range(self._stages):
            features.append(self.encoder.stage(index, features[-1]))
        logits = self.decoder(pictures, [stage.to_map() for stage in features])
        return _resized(logits, pictures)


class LightDecoder(nn.Module):
    """A decoder that is cheap enough for a CPU, as nothing is computed at full size.

    A backbone's finest map has stride 4, which is coarser than a microaneurysm. So the last block
    is joined by a shallow branch of stride 2, and predicts its four pixels at once.
    """

    def __init__(self, channels: Sequence[int], widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.detail = _with_norm(nn.Conv2d(3, _DETAIL_WIDTH, 6, stride=2, padding=2, bias=False))
        deepest, *skips = [*reversed(channels[1:]), _DETAIL_WIDTH]
        self.narrow = nn.ModuleList(
            _convolution(inputs, width, 1) for inputs, width in pairwise([deepest, *widths])
        )
        self.blocks = nn.ModuleList(
            _convolution(width + skip, width, 3) for width, skip in zip(widths, skips, strict=True)
        )
        self.head = _head(widths[-1], 4 * outputs, 3)

    def forward(self, pictures: Tensor, maps: Sequence[Tensor]) -> Tensor:
        x, *skips = [*reversed(maps[1:]), self.detail(pictures - 0.5)]
        for narrow, block, skip in zip(self.narrow, self.blocks, skips, strict=True):
            x = block(torch.cat([_resized(narrow(x), skip), skip], dim=1))
        return functional.pixel_shuffle(self.head(x), 2)


class PaperDecoder(nn.Module):
    """The decoder in PARAGraph's code, which projects other encoders to ResNet-50's widths.

    Each block's output is joined by the encoder's map of its stride; the last by the stem's.
    """

    def __init__(self, channels: Sequence[int], widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.project = nn.ModuleList(
            nn.Identity() if width == wanted else _convolution(width, wanted, 1)
            for width, wanted in zip(channels, _RESNET50_WIDTHS, strict=True)
        )
        inputs, *skips = reversed(_RESNET50_WIDTHS)
        self.blocks = nn.ModuleList()
        for index, (width, skip) in enumerate(zip(widths, skips, strict=True)):
            rises = index < len(widths) - 1
            first = _upsampling(inputs, width, 2) if rises else _convolution(inputs, width, 1)
            self.blocks.append(nn.Sequential(first, _convolution(width, width, 3)))
            inputs = width + skip
        self.head = nn.Sequential(_upsampling(inputs, widths[-1], 4), _head(widths[-1], outputs, 1))

    def forward(self, pictures: Tensor, maps: Sequence[Tensor]) -> Tensor:
        x, *skips = reversed(
            [project(features) for project, features in zip(self.project, maps, strict=True)]
        )
        for block, skip in zip(self.blocks, skips, strict=True):
            x = torch.cat([_resized(block(x), skip), skip], dim=1)
        return self.head(x)


def _with_norm(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(True))


def _convolution(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return _with_norm(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False))


def _upsampling(inputs: int, outputs: int, factor: int) -> nn.Module:
    return _with_norm(nn.ConvTranspose2d(inputs, outputs, factor, stride=factor, bias=False))


def _head(inputs: int, outputs: int, kernel: int) -> nn.Module:
    head = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    assert head.bias is not None
    nn.init.constant_(head.bias, _FIRST_LOGIT)
    return head


def _resized(maps: Tensor, like: Tensor) -> Tensor:
    if maps.shape[2:] == like.shape[2:]:
        return maps
    return functional.interpolate(maps, like.shape[2:], mode="bilinear")
