"""Graph initialisation (eq. 1-3): from one view's tokens to M nodes."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

# Below this mass a node counts as empty. Its square must not underflow in the gradient.
_EMPTY = 1e-12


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

    Without the LayerNorm and unit anchors, every token goes to node 0.

    Shapes:
        tokens:  (images, N, C)
        returns: nodes (images, M, C), and the assignment q (images, N, M)
    """

    basis: Tensor

    def __init__(self, channels: int, nodes: int) -> None:
        super().__init__()
        self.projection = nn.Linear(channels, channels)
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

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        projected = self.projection(tokens)
        # The logits are small differences of sums over C channels, which 16 bits cannot hold.
        with torch.autocast(tokens.device.type, enabled=False):
            return soft_assign(self.norm(projected.to(self.basis.dtype)), self.anchors, self.sigma)


def soft_assign(f: Tensor, w: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 2-3 with the square expanded, so that no (N, M, C) tensor is formed."""
    precision = sigma**-2
    # A softmax ignores what all nodes share. Taking it out first saves the digits that matter.
    quadratic = -0.5 * (precision - precision.mean(dim=0))
    logits = functional.linear(f, w * precision, -0.5 * (w * w * precision).sum(dim=1))
    q = (logits + functional.linear(f * f, quadratic)).softmax(dim=2)
    mass = q.sum(dim=1)[..., None]
    residual = (q.transpose(1, 2) @ f - mass * w) / mass.clamp_min(_EMPTY)
    return functional.normalize(residual / sigma, dim=2), q
