"""Graph initialisation (eq. 1-3): from one view's tokens to M nodes."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from fundusgraph.models.layers import TokenLinear

# Below this mass a node counts as empty. Its square must not underflow in the gradient.
_EMPTY = 1e-12
_ALL = slice(None)


class Graph(NamedTuple):
    """The graph of each photograph.

    Shapes:
        nodes:      (images, M, C)
        assignment: (images, N, kept nodes), which is q
        mass:       (images, M), the sum of q over the tokens
    """

    nodes: Tensor
    assignment: Tensor
    mass: Tensor


def dct_basis(nodes: int, channels: int) -> Tensor:
    """(M, C): b_n[c] = cos(pi / C * (c + 1/2) * n), scaled to unit length."""
    n, c = torch.arange(nodes).double()[:, None], torch.arange(channels).double()
    return functional.normalize(torch.cos(math.pi / channels * (c + 0.5) * n), dim=1).float()


class GraphInitialisation(nn.Module):
    """Assign tokens softly to DCT anchors, and sum each anchor's residuals into a node.

        f_j = LayerNorm(Linear(token_j))
        w_n = a * b_n
        q_jn = softmax over n of -|(f_j - w_n) / sigma_n|^2 / 2
        v_n = unit(sum_j q_jn (f_j - w_n) / sigma_n / sum_j q_jn)

    Without the LayerNorm and unit anchors, every token goes to node 0. With `standardise`, each
    channel first loses its mean and spread over the training data, from which the paper takes its
    sigma. Otherwise all tokens share one direction, and every node is nearly their mean.

    Shapes:
        tokens:  (images, N, C)
        returns: a `Graph`, whose assignment covers the nodes in `kept`
    """

    basis: Tensor

    def __init__(self, channels: int, nodes: int, standardise: bool = False) -> None:
        super().__init__()
        self.projection = TokenLinear(channels, channels, bias=False)
        self.statistics = nn.BatchNorm1d(channels, affine=False) if standardise else nn.Identity()
        self.norm = nn.LayerNorm(channels)
        self.register_buffer("basis", dct_basis(nodes, channels))
        self.amplitude = nn.Parameter(torch.ones(channels))
        self.spread = nn.Parameter(torch.zeros(nodes, channels))

    @property
    def anchors(self) -> Tensor:
        return self.amplitude * self.basis

    @property
    def sigma(self) -> Tensor:
        # Adam moves all C entries of a node by about the learning rate at once, and its logit by
        # C times that: within a few steps one node has every token. Hence the 1 / sqrt(C).
        return torch.exp(self.spread / math.sqrt(self.spread.shape[1]))

    def no_weight_decay(self) -> set[str]:
        return {"spread"}

    def forward(self, tokens: Tensor, kept: slice = _ALL) -> Graph:
        projected = self.projection(tokens)
        # The logits are small differences of sums over C channels, which 16 bits cannot hold.
        with torch.autocast(tokens.device.type, enabled=False):
            flat = self.statistics(projected.to(self.basis.dtype).flatten(0, 1))
            f = self.norm(flat.view(projected.shape))
            return soft_assign(f, self.anchors, self.sigma, kept)


def mean_cosine(nodes: Tensor) -> Tensor:
    """The mean cosine between different nodes of a photograph, from unit nodes (n, m, C)."""
    count = nodes.shape[1]
    pairs = nodes.sum(dim=1).square().sum(dim=1) - nodes.square().sum(dim=(1, 2))
    return pairs.mean() / max(count * (count - 1), 1)


def soft_assign(f: Tensor, w: Tensor, sigma: Tensor, kept: slice = _ALL) -> Graph:
    """Eq. 2-3 with the square expanded, so that no (N, M, C) tensor is formed."""
    precision = sigma**-2
    # A softmax ignores what all nodes share. Taking it out first saves the digits that matter.
    quadratic = -0.5 * (precision - precision.mean(dim=0))
    constant = -0.5 * (w * w * precision).sum(dim=1)
    q, mass, weighted = _Assignment.apply(f, quadratic, w * precision, constant, kept)
    residual = (weighted - mass * w) / mass.clamp_min(_EMPTY)
    return Graph(functional.normalize(residual / sigma, dim=2), q, mass[..., 0])


class _Assignment(torch.autograd.Function):
    """q = softmax(f^2 A^T + f B^T + c), with its sums over the tokens: q^T 1 and q^T f.

    f is the largest tensor here and is used four times. Autograd would build a gradient of that
    size for each use and add them up; written out, they accumulate in one buffer.
    """

    @staticmethod
    def forward(
        ctx: Any, f: Tensor, a: Tensor, b: Tensor, c: Tensor, kept: slice
    ) -> tuple[Tensor, ...]:
        flat = f.flatten(0, 1)
        square = flat * flat
        q = torch.addmm(c, flat, b.T).addmm_(square, a.T).softmax(dim=1).unflatten(0, f.shape[:2])
        ctx.save_for_backward(f, square, a, b, q)
        ctx.kept = kept
        return q[..., kept].contiguous(), q.sum(dim=1)[..., None], q.mT @ f

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, d_q: Tensor, d_mass: Tensor, d_weighted: Tensor
    ) -> tuple[Tensor | None, ...]:
        f, square, a, b, q = ctx.saved_tensors
        flat = f.flatten(0, 1)
        with torch.autocast(f.device.type, enabled=False):
            scaled = torch.baddbmm(d_mass.mT, f, d_weighted.mT)
            scaled[..., ctx.kept].add_(d_q)
            scaled.mul_(q)
            d_logits = scaled.addcmul_(q, scaled.sum(dim=2, keepdim=True), value=-1).flatten(0, 1)
            d_f = (d_logits @ (2 * a)).mul_(flat).addmm_(d_logits, b).view(f.shape)
            d_f.baddbmm_(q, d_weighted)
            return d_f, d_logits.T @ square, d_logits.T @ flat, d_logits.sum(dim=0), None
