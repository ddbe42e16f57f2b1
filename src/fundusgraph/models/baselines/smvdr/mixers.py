"""Mamba mixers: over the cells of one view, and over the tokens of all."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.baselines.hybrid.blocks import initialised
from fundusgraph.models.scan import initial_a_log, selective_scan, step_projection

_STATE = 16
_KERNEL = 4


class Scans(nn.Module):
    """One-way scans that share A, D and the step's projection.

    Each has a causal convolution of one of `kernels`, and its own projection to step, B and C.
    """

    def __init__(self, width: int, inner: int, kernels: Sequence[int], skip: bool) -> None:
        super().__init__()
        rank = math.ceil(width / 16)
        self.sizes = (rank, _STATE, _STATE)
        self.convs = nn.ModuleList(
            nn.Conv1d(inner, inner, kernel, padding=kernel - 1, groups=inner) for kernel in kernels
        )
        self.x_projs = nn.ModuleList(_projection(inner, sum(self.sizes)) for _ in kernels)
        self.dt_proj = step_projection(rank, inner)
        self.a_log = nn.Parameter(initial_a_log(inner, _STATE))
        self.d = nn.Parameter(torch.ones(inner)) if skip else None

    def no_weight_decay(self) -> set[str]:
        return {"a_log"}

    def forward(self, u: Tensor, which: int = 0) -> Tensor:
        """Sequences (n, inner, L), as is the result."""
        u = functional.silu(self.convs[which](u)[..., : u.shape[2]])
        step, b, c = self.x_projs[which](u.mT).split(self.sizes, dim=2)
        delta = functional.softplus(self.dt_proj(step))
        return selective_scan(u, delta.mT, -self.a_log.exp(), b.mT, c.mT, self.d)


class SpatialMixer(nn.Module):
    """The gated sum of three scans of a square grid: by rows, by columns, and in each quadrant.

    The class token comes first among the tokens (n, 1 + side^2, width), but ends the first two
    scans, so that it reads the whole picture.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_proj = _projection(width, 2 * width)
        self.scans = Scans(width, width, (_KERNEL, _KERNEL, 1), skip=False)
        self.out_proj = _projection(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        u, gate = self.in_proj(tokens).chunk(2, dim=2)
        side = math.isqrt(tokens.shape[1] - 1)
        grid = torch.arange(1, 1 + side**2, device=u.device).view(side, side)
        rows, columns = (functional.pad(cells.reshape(1, -1), (0, 1)) for cells in (grid, grid.T))
        quadrants = grid.view(2, side // 2, 2, side // 2).transpose(1, 2).reshape(4, -1)
        total = torch.zeros_like(u)
        for which, paths in enumerate((rows, columns, quadrants)):
            scanned = self.scans(u[:, paths].flatten(0, 1).mT, which).mT
            total = total.index_add(1, paths.flatten(), scanned.reshape(len(u), paths.numel(), -1))
        return self.out_proj(total * functional.silu(gate))


class FusionMixer(nn.Module):
    """Adds the gated mean of a forward and a backward scan to tokens (eyes, views, N, width).

    The scans visit each position in all views before they go on to the next.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_proj = _projection(width, 4 * width)
        self.forwards = Scans(width, 2 * width, (_KERNEL,), skip=True)
        self.backwards = Scans(width, 2 * width, (_KERNEL,), skip=True)
        self.out_proj = _projection(2 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        u, gate = self.in_proj(tokens.transpose(1, 2).flatten(1, 2)).chunk(2, dim=2)
        scanned = (self.forwards(u.mT) + self.backwards(u.mT.flip(2)).flip(2)).mT / 2
        mixed = self.out_proj(scanned * functional.silu(gate))
        return tokens + mixed.unflatten(1, (-1, tokens.shape[1])).transpose(1, 2)


def _projection(inputs: int, outputs: int) -> nn.Linear:
    return initialised(nn.Linear(inputs, outputs, bias=False))
