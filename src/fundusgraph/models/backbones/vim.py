"""Vision Mamba (Zhu et al., ICML 2024), with its class token in the middle of the sequence.

Attributes carry the names that they have in the authors' checkpoints, so that those load as they
are.
"""

import math
from pathlib import Path

import huggingface_hub
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import DropPath, PatchEmbed, resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import Backbone
from fundusgraph.models.backbones.weights import FETCH_BY_HAND, load_headless
from fundusgraph.models.scan import initial_a_log, mamba_scan, step_projection
from fundusgraph.study.recipe import BackboneSpec

HUB_REPOSITORY = "hustvl/Vim-small-midclstok"
HUB_FILE = "vim_s_midclstok_80p5acc.pth"

_PATCH = 16
_TRAINED_GRID = 14
_KERNEL = 4


class BidirectionalMamba(nn.Module):
    """Vim's mixer: the gated mean of a scan in each direction, on tokens (images, L, width)."""

    def __init__(self, width: int, state: int) -> None:
        super().__init__()
        inner, rank = 2 * width, math.ceil(width / 16)
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.out_proj = nn.Linear(inner, width, bias=False)
        for way in ("", "_b"):
            self.add_module(f"conv1d{way}", nn.Conv1d(inner, inner, _KERNEL, groups=inner))
            self.add_module(f"x_proj{way}", nn.Linear(inner, rank + 2 * state, bias=False))
            self.add_module(f"dt_proj{way}", step_projection(rank, inner))
            self.register_parameter(f"A{way}_log", nn.Parameter(initial_a_log(inner, state)))
            self.register_parameter(f"D{way}", nn.Parameter(torch.ones(inner)))

    def no_weight_decay(self) -> set[str]:
        return {"A_log", "A_b_log"}

    def forward(self, tokens: Tensor) -> Tensor:
        u, gate = self.in_proj(tokens).chunk(2, dim=2)
        both = self._scan(u.mT, "") + self._scan(u.mT.flip(2), "_b").flip(2)
        return self.out_proj(both.mT / 2 * functional.silu(gate))

    def _scan(self, u: Tensor, way: str) -> Tensor:
        u = functional.silu(self.get_submodule(f"conv1d{way}")(functional.pad(u, (_KERNEL - 1, 0))))
        x_proj, dt_proj = (self.get_submodule(f"{name}_proj{way}") for name in ("x", "dt"))
        a_log, d = self.get_parameter(f"A{way}_log"), self.get_parameter(f"D{way}")
        return mamba_scan(u, x_proj, dt_proj, a_log, d)


class Layer(nn.Module):
    """A pre-norm residual block around one bidirectional Mamba mixer."""

    def __init__(self, width: int, state: int, depth: int, drop_path: float) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.mixer = BidirectionalMamba(width, state)
        self.drop_path = DropPath(drop_path)
        # So that the sum over all layers starts with the variance of one.
        with torch.no_grad():
            self.mixer.out_proj.weight.div_(math.sqrt(depth))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.drop_path(self.mixer(self.norm(tokens)))


class VisionMamba(Backbone):
    """Vision Mamba. The defaults are those of Vim-S."""

    # In later layers, the class token lies in the middle of the patches.
    cam_layer = "patch_embed"

    def __init__(
        self, width: int = 384, depth: int = 24, state: int = 16, drop_path_rate: float = 0.1
    ) -> None:
        super().__init__(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        self.width = width
        self.patch_embed = PatchEmbed(None, _PATCH, embed_dim=width)
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.pos_embed = nn.Parameter(torch.empty(1, _TRAINED_GRID**2 + 1, width))
        rates = [drop_path_rate * n / max(depth - 1, 1) for n in range(depth)]
        self.layers = nn.Sequential(*(Layer(width, state, depth, rate) for rate in rates))
        self.norm_f = nn.RMSNorm(width, eps=1e-5)
        for parameter in (self.cls_token, self.pos_embed):
            nn.init.trunc_normal_(parameter, std=0.02)

    def no_weight_decay(self) -> set[str]:
        return {"cls_token", "pos_embed"}

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed(self.normalise(images))
        tokens = _in_the_middle(self.cls_token.expand(len(patches), -1, -1), patches)
        tokens = self.layers(
            tokens + self._positions([side // _PATCH for side in images.shape[2:]])
        )
        return self.norm_f(tokens[:, patches.shape[1] // 2])

    def _positions(self, grid: list[int]) -> Tensor:
        half = _TRAINED_GRID**2 // 2
        before, cls_position, after = self.pos_embed.split([half, 1, half], dim=1)
        cells = resample_abs_pos_embed(torch.cat([before, after], dim=1), grid, num_prefix_tokens=0)
        return _in_the_middle(cls_position, cells)


def build_vim(spec: BackboneSpec) -> VisionMamba:
    """Build Vim and load its weights, downloading them if need be."""
    try:
        net = VisionMamba(**spec.options)
    except (RuntimeError, TypeError, ZeroDivisionError) as error:
        raise ConfigError(
            f"The backbone '{spec.name}' cannot be built ({error}). Its options are width, depth, "
            "state and drop_path_rate."
        ) from None
    if spec.weights != "random":
        load_headless(net, spec.weights_file or _download(spec.name), spec.name)
    return net


def _download(name: str) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(HUB_REPOSITORY, HUB_FILE))
    except Exception as error:  # The hub passes on whatever its HTTP client raises.
        raise ConfigError(
            f"The weights of '{name}' cannot be fetched from {HUB_REPOSITORY} on Hugging Face "
            f"({error}). {FETCH_BY_HAND}"
        ) from None


def _in_the_middle(token: Tensor, tokens: Tensor) -> Tensor:
    middle = tokens.shape[1] // 2
    return torch.cat([tokens[:, :middle], token, tokens[:, middle:]], dim=1)
