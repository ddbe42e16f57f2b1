"""BN-Inception with squeeze and excitation after each module (Hu et al., CVPR 2018)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import ConvNormAct, SEModule
from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import Backbone
from fundusgraph.models.backbones.weights import load_headless
from fundusgraph.study.recipe import BackboneSpec

NO_WEIGHTS = (
    "The weights of SE-BN-Inception exist only for Caffe. Set the recipe's backbone.weights to "
    "'random'."
)


class Widths(NamedTuple):
    """The channels of a module's branches. One that has no 1x1 branch halves the map."""

    point: int
    single: tuple[int, int]
    double: tuple[int, int, int]
    pooled: int


_MODULES = {
    "3a": Widths(64, (64, 64), (64, 96, 96), 32),
    "3b": Widths(64, (64, 96), (64, 96, 96), 64),
    "3c": Widths(0, (128, 160), (64, 96, 96), 0),
    "4a": Widths(224, (64, 96), (96, 128, 128), 128),
    "4b": Widths(192, (96, 128), (96, 128, 128), 128),
    "4c": Widths(160, (128, 160), (128, 160, 160), 128),
    "4d": Widths(96, (128, 192), (160, 192, 192), 128),
    "4e": Widths(0, (128, 192), (192, 256, 256), 0),
    "5a": Widths(352, (192, 320), (160, 224, 224), 128),
    "5b": Widths(352, (192, 320), (192, 224, 224), 128),
}


class Inception(nn.Module):
    """Parallel Inception branches, concatenated and reweighted by squeeze-and-excitation.

    Without a 1 x 1 branch (`widths.point` is 0), the module halves the height and width.
    """

    def __init__(self, inputs: int, widths: Widths, narrowing: int, by_maximum: bool) -> None:
        super().__init__()
        point, pooled = widths.point // narrowing, widths.pooled // narrowing
        single, double = (
            [n // narrowing for n in branch] for branch in (widths.single, widths.double)
        )
        stride = 1 if point else 2
        branches = [_branch(inputs, single, stride), _branch(inputs, double, stride)]
        if point:
            pool = (nn.MaxPool2d if by_maximum else nn.AvgPool2d)(3, stride=1, padding=1)
            last = nn.Sequential(pool, ConvNormAct(inputs, pooled, 1))
            self.branches = nn.ModuleList([ConvNormAct(inputs, point, 1), *branches, last])
        else:
            self.branches = nn.ModuleList([*branches, halving_pool()])
        self.width = point + single[-1] + double[-1] + (pooled or inputs)
        self.excitation = SEModule(self.width, rd_channels=self.width // 16)

    def forward(self, maps: Tensor) -> Tensor:
        return self.excitation(torch.cat([branch(maps) for branch in self.branches], dim=1))


class SEBNInception(Backbone):
    """SE-BN-Inception, with every layer's channels divided by `narrowing`."""

    cam_layer = "inceptions"

    def __init__(self, narrowing: int = 1) -> None:
        super().__init__(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        if narrowing not in (1, 2, 4, 8, 16):
            raise ValueError(f"narrowing is {narrowing}")
        first, self.width = 64 // narrowing, 192 // narrowing
        self.stem = nn.Sequential(
            ConvNormAct(3, first, 7, stride=2),
            halving_pool(),
            _branch(first, [first, self.width], stride=1),
            halving_pool(),
        )
        self.inceptions = nn.Sequential()
        for name, widths in _MODULES.items():
            module = Inception(self.width, widths, narrowing, by_maximum=name == "5b")
            self.inceptions.add_module(name, module)
            self.width = module.width
        for layer in self.modules():
            if isinstance(layer, ConvNormAct):
                nn.init.kaiming_normal_(layer.conv.weight)

    def forward(self, images: Tensor) -> Tensor:
        return self.inceptions(self.stem(self.normalise(images))).mean(dim=(2, 3))


def build_se_inception(spec: BackboneSpec) -> SEBNInception:
    """Build the network with random weights, or with those of a file."""
    if spec.weights == "pretrained":
        raise ConfigError(NO_WEIGHTS)
    try:
        net = SEBNInception(**spec.options)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"The backbone '{spec.name}' cannot be built ({error}). Its one option is narrowing: "
            "1, 2, 4, 8 or 16."
        ) from None
    if spec.weights_file:
        load_headless(net, spec.weights_file, spec.name)
    return net


def halving_pool() -> nn.Module:
    """Caffe's 3x3 max pool of stride 2, for maps that are not negative.

    On an odd side, Caffe's is one cell short of the convolutions beside it. This one is not.
    """
    return nn.Sequential(nn.ZeroPad2d((0, 2, 0, 2)), nn.MaxPool2d(3, stride=2))


def _branch(inputs: int, widths: Sequence[int], stride: int) -> nn.Module:
    """A 1x1 convolution, then 3x3 ones, the last of which has the stride."""
    *inner, last = pairwise(widths)
    return nn.Sequential(
        ConvNormAct(inputs, widths[0], 1),
        *(ConvNormAct(*pair, 3) for pair in inner),
        ConvNormAct(*last, 3, stride=stride),
    )
