"""The interfaces of image encoders, and the names of those that timm lacks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from fundusgraph.study.recipe import BackboneSpec

# The backbones that are built here. Any other name is timm's.
PVT_DEPTHS = {"pvt_medium": (3, 4, 18, 3), "pvt_large": (3, 8, 27, 3)}
PYRAMID = "patch_pyramid"
PYRAMID_ENCODER = "vit_small_patch14_dinov2.lvd142m"
RETFOUND = "retfound"
SE_BN_INCEPTION = "se_bn_inception"
VIM = "vim_small"
NON_TIMM_NAMES = (*PVT_DEPTHS, PYRAMID, RETFOUND, SE_BN_INCEPTION, VIM)


class Features(NamedTuple):
    """A feature map as `tokens` (images, N, C): any class token, then `grid`'s cells by row."""

    tokens: Tensor
    grid: tuple[int, int]

    @classmethod
    def from_map(cls, maps: Tensor) -> Self:
        """Convert a map (images, C, height, width). A channels-last map is not copied."""
        return cls(maps.permute(0, 2, 3, 1).flatten(1, 2), (maps.shape[2], maps.shape[3]))

    def to_map(self) -> Tensor:
        """Convert to a map (images, C, height, width), without any class token."""
        extra = self.tokens.shape[1] - self.grid[0] * self.grid[1]
        cells = self.tokens[:, extra:] if extra else self.tokens
        return cells.unflatten(1, self.grid).permute(0, 3, 1, 2)


class Backbone(nn.Module):
    """An encoder from images (n, 3, size, size), RGB from 0 to 1, to vectors (n, width)."""

    width: int
    # The name of the submodule on whose output Grad-CAM is computed, if there is one.
    cam_layer: str | None = None
    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean)[:, None, None])
        self.register_buffer("std", torch.tensor(std)[:, None, None])

    def set_normalisation(self, spec: BackboneSpec) -> None:
        """Take the recipe's mean and standard deviation, where it gives them."""
        for name, values in (("mean", spec.mean), ("std", spec.std)):
            if values is not None:
                channels = torch.tensor(values, dtype=torch.float32, device=self.mean.device)
                setattr(self, name, channels.expand(3)[:, None, None].clone())

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.mean).div_(self.std)


class StagedBackbone(Backbone, ABC):
    """A backbone whose caller may change the tokens between its stages."""

    channels: tuple[int, ...]
    # The name of the submodule that ends the last stage.
    last_block: str
    # If so, `cam_layer` lies inside `last_block`, whose patch tokens `pool` does not read.
    pools_class_token = False

    @abstractmethod
    def stem(self, images: Tensor) -> Features:
        """Compute the input of stage 0."""

    @abstractmethod
    def stage(self, index: int, features: Features) -> Features:
        """Run one stage, which gives tokens of `channels[index]` channels."""

    @abstractmethod
    def pool(self, features: Features) -> Tensor:
        """Pool the last stage's tokens to one vector for each image."""

    @torch.no_grad()
    def stem_width(self, size: int) -> int:
        """The channels of `stem`, which timm does not list."""
        training = self.training
        self.eval()
        width = self.stem(self.mean.new_zeros(1, 3, size, size)).tokens.shape[2]
        self.train(training)
        return width

    def last_features(self, images: Tensor) -> Features:
        """Run the stem and all stages, without pooling."""
        features = self.stem(images)
        for index in range(len(self.channels)):
            features = self.stage(index, features)
        return features

    def forward(self, images: Tensor) -> Tensor:
        return self.pool(self.last_features(images))


def backbones(model: nn.Module) -> list[Backbone]:
    """All the backbones in a model, including those inside another."""
    return [module for module in model.modules() if isinstance(module, Backbone)]
