"""SMVDR's Mamba mixers, and the trunk that all views share."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.backbones.vim import BidirectionalMamba
from fundusgraph.models.baselines.hybrid.blocks import Block, initialised, self_attention
from fundusgraph.models.baselines.hybrid.trunk import Trunk
from fundusgraph.models.scan import initial_a_log, mamba_scan, step_projection

_STATE = 16
# Of the causal convolutions before the scans by rows, by columns and in quadrants.
_KERNELS = (4, 4, 1)


class SpatialMixer(nn.Module):
    """The gated sum of three scans of a square grid: by rows, by columns, and in each quadrant.

    The scans share A and the step's projection, and have no term D. The class token comes first
    among the tokens (n, 1 + side^2, width), but ends the first two scans, so that it reads the
    whole picture.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        rank = math.ceil(width / 16)
        self.in_proj = _projection(width, 2 * width)
        self.convs = nn.ModuleList(
            nn.Conv1d(width, width, kernel, padding=kernel - 1, groups=width) for kernel in _KERNELS
        )
        self.x_projs = nn.ModuleList(_projection(width, rank + 2 * _STATE) for _ in _KERNELS)
        self.dt_proj = step_projection(rank, width)
        self.a_log = nn.Parameter(initial_a_log(width, _STATE))
        self.out_proj = _projection(width, width)

    def no_weight_decay(self) -> set[str]:
        return {"a_log"}

    def forward(self, tokens: Tensor) -> Tensor:
        u, gate = self.in_proj(tokens).chunk(2, dim=2)
        side = math.isqrt(tokens.shape[1] - 1)
        grid = torch.arange(1, 1 + side**2, device=u.device).view(side, side)
        rows, columns = (functional.pad(cells.reshape(1, -1), (0, 1)) for cells in (grid, grid.T))
        quadrants = grid.view(2, side // 2, 2, side // 2).transpose(1, 2).reshape(4, -1)
        total = torch.zeros_like(u)
        for which, paths in enumerate((rows, columns, quadrants)):
            scanned = self._scan(u[:, paths].flatten(0, 1).mT, which).mT
            total = total.index_add(1, paths.flatten(), scanned.reshape(len(u), paths.numel(), -1))
        return self.out_proj(total * functional.silu(gate))

    def _scan(self, u: Tensor, which: int) -> Tensor:
        """Sequences (n, width, L), as is the result."""
        u = functional.silu(self.convs[which](u)[..., : u.shape[2]])
        return mamba_scan(u, self.x_projs[which], self.dt_proj, self.a_log)


class FusionMixer(nn.Module):
    """Vim's two-way mixer, added to tokens (eyes, views, N, width).

    Its scans visit each position in all views before they go on to the next.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mamba = BidirectionalMamba(width, _STATE)

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.mamba(tokens.transpose(1, 2).flatten(1, 2))
        return tokens + mixed.unflatten(1, (-1, tokens.shape[1])).transpose(1, 2)


def _projection(inputs: int, outputs: int) -> nn.Linear:
    return initialised(nn.Linear(inputs, outputs, bias=False))


class MambaTrunk(Trunk):
    """From RGB and a mask (n, 4, size, size) to tokens (n, 1 + (size / 16)^2, width).

    `depths` counts the Mamba blocks, then the attention blocks that follow them.
    """

    cam_layer = "blocks"

    def __init__(
        self,
        *,
        depths: Sequence[int] = (5, 3),
        stem_width: int = 64,
        width: int = 576,
        heads: int = 9,
        drop_rate: float = 0.1,
        drop_path_rate: float = 0.1,
    ) -> None:
        if len(depths) != 2 or min(depths) < 1:
            raise ValueError("depths must be two positive numbers")
        super().__init__(4, stem_width, width, drop_path_rate)
        self._heads, self._drop_rate = heads, drop_rate
        mixers: list[nn.Module] = [SpatialMixer(width) for _ in range(depths[0])]
        mixers += [self_attention(width, heads) for _ in range(depths[1])]
        self.blocks = nn.Sequential(*map(self._block, mixers, range(len(mixers))))

    def forward(self, images: Tensor) -> Tensor:
        return self.blocks(self.stem(images)[1])

    def new_last_block(self) -> Block:
        """An attention block to follow the trunk."""
        return self._block(self_attention(self.width, self._heads), len(self.blocks))

    def _block(self, mixer: nn.Module, index: int) -> Block:
        return Block(mixer, self.width, self._drop_rate, self.drop_path(index))
