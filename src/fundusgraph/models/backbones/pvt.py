"""The Pyramid Vision Transformer, version 1 (Wang et al., ICCV 2021).

timm has only version 2, which is another network. Attributes carry the names that they have in
the authors' checkpoints, so that those load as they are.
"""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import DropPath, Mlp
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import PVT_DEPTHS, Features, StagedBackbone
from fundusgraph.models.backbones.weights import FETCH_BY_HAND, kept_copy, load_headless
from fundusgraph.models.layers import attend
from fundusgraph.study.recipe import BackboneSpec

WEIGHTS_URL = "https://github.com/whai362/PVT/releases/download/v2/{name}.pth"

_PATCHES = (4, 2, 2, 2)
_REDUCTIONS = (8, 4, 2, 1)
_MLP_RATIOS = (8, 8, 4, 4)
_TRAINED_GRIDS = (56, 28, 14, 7)
_LAST = 3


class PatchEmbedding(nn.Module):
    """Project each patch of a feature map to one layer-normalised token."""

    def __init__(self, inputs: int, width: int, patch: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(inputs, width, patch, stride=patch)
        self.norm = nn.LayerNorm(width)

    def forward(self, maps: Tensor) -> Features:
        tokens, grid = Features.from_map(self.proj(maps))
        return Features(self.norm(tokens), grid)


class SpatialReductionAttention(nn.Module):
    """Attention from every token to a grid that is `reduction` times coarser."""

    def __init__(self, width: int, heads: int, reduction: int) -> None:
        super().__init__()
        self.heads, self.reduction = heads, reduction
        self.q = nn.Linear(width, width)
        self.kv = nn.Linear(width, 2 * width)
        self.proj = nn.Linear(width, width)
        if reduction > 1:
            self.sr = nn.Conv2d(width, width, reduction, stride=reduction)
            self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, grid: tuple[int, int]) -> Tensor:
        context = tokens
        if self.reduction > 1:
            context = self.norm(Features.from_map(self.sr(Features(tokens, grid).to_map())).tokens)
        return self.proj(attend(self.q(tokens), self.kv(context), self.heads))


class Block(nn.Module):
    """A pre-norm transformer block with spatial-reduction attention."""

    def __init__(self, width: int, heads: int, stage: int, drop_path: float) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = SpatialReductionAttention(width, heads, _REDUCTIONS[stage])
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = Mlp(width, _MLP_RATIOS[stage] * width)
        self.drop_path = DropPath(drop_path)

    def forward(self, tokens: Tensor, grid: tuple[int, int]) -> Tensor:
        tokens = tokens + self.drop_path(self.attn(self.norm1(tokens), grid))
        return tokens + self.drop_path(self.mlp(self.norm2(tokens)))


class PyramidVisionTransformer(StagedBackbone):
    """PVT v1. The last stage's tokens begin with the class token, which `pool` returns."""

    pools_class_token = True

    def __init__(
        self,
        depths: Sequence[int],
        widths: Sequence[int] = (64, 128, 320, 512),
        heads: Sequence[int] = (1, 2, 5, 8),
        drop_path_rate: float = 0.3,
    ) -> None:
        super().__init__(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        self.channels, self.width = tuple(widths), widths[_LAST]
        self.last_block = f"block{_LAST + 1}.{depths[_LAST] - 1}"
        self.cam_layer = f"{self.last_block}.attn.kv"
        rates = iter(drop_path_rate * n / (sum(depths) - 1) for n in range(sum(depths)))
        for i, (inputs, width) in enumerate(zip((3, *widths), widths, strict=False)):
            positions = torch.empty(1, _TRAINED_GRIDS[i] ** 2 + (i == _LAST), width)
            blocks = [Block(width, heads[i], i, rate) for rate in islice(rates, depths[i])]
            self.add_module(f"patch_embed{i + 1}", PatchEmbedding(inputs, width, _PATCHES[i]))
            self.register_parameter(f"pos_embed{i + 1}", nn.Parameter(_small_normal(positions)))
            self.add_module(f"block{i + 1}", nn.ModuleList(blocks))
        self.cls_token = nn.Parameter(_small_normal(torch.empty(1, 1, self.width)))
        self.norm = nn.LayerNorm(self.width, eps=1e-6)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                _small_normal(module.weight)
                nn.init.zeros_(module.bias)

    def stem(self, images: Tensor) -> Features:
        return Features(*self.get_submodule("patch_embed1")(self.normalise(images)))

    def stage(self, index: int, features: Features) -> Features:
        tokens, grid = features
        if index:
            tokens, grid = self.get_submodule(f"patch_embed{index + 1}")(features.to_map())
        if index == _LAST:
            tokens = torch.cat([self.cls_token.expand(len(tokens), -1, -1), tokens], dim=1)
        tokens = tokens + self._positions(index, grid)
        for block in self.get_submodule(f"block{index + 1}").children():
            tokens = block(tokens, grid)
        return Features(tokens, grid)

    def pool(self, features: Features) -> Tensor:
        return self.norm(features.tokens[:, 0])

    def _positions(self, index: int, grid: tuple[int, int]) -> Tensor:
        positions = self.get_parameter(f"pos_embed{index + 1}")
        trained = (_TRAINED_GRIDS[index],) * 2
        if grid == trained:
            return positions
        maps = Features(positions, (trained[0], trained[1])).to_map()
        resized = Features.from_map(functional.interpolate(maps, grid, mode="bilinear")).tokens
        return torch.cat([positions[:, :1], resized], dim=1) if index == _LAST else resized


def build_pvt(spec: BackboneSpec) -> PyramidVisionTransformer:
    """Build a PVT and load its weights, downloading them if need be."""
    try:
        net = PyramidVisionTransformer(**{"depths": PVT_DEPTHS[spec.name], **spec.options})
    except (IndexError, TypeError) as error:
        raise ConfigError(
            f"The backbone '{spec.name}' cannot be built ({error}). Its options are depths, "
            "widths and heads, with four numbers each, and drop_path_rate."
        ) from None
    if spec.weights != "random":
        load_headless(net, spec.weights_file or _download(spec.name), spec.name)
    return net


def _download(name: str) -> Path:
    url = WEIGHTS_URL.format(name=name)
    path = kept_copy(url)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise ConfigError(
                f"The weights of '{name}' cannot be fetched from {url} ({error}). {FETCH_BY_HAND}"
            ) from None
    return path


def _small_normal(tensor: Tensor) -> Tensor:
    return nn.init.trunc_normal_(tensor, std=0.02)
