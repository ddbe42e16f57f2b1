"""Masked cross-view reconstruction (eq. 11-17), a loss for training only.

Each view in turn is the target, and the K cases run as one batch. Both reconstructors take

    nodes:   (eyes, K, L, C), the L nodes of each view that take part
    present: (eyes, K)
    visible: (eyes, K, L - h), the indices of a target's nodes that may be seen
    masked:  (eyes, K, h), the indices of those to predict

and return the predictions, (eyes, K, h, C).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.mvgfdr.fusion import GraphConvolution


class CrossViewReconstructor(nn.Module):
    """CVR: a causal transformer over other views' nodes, visible nodes, then mask tokens.

    Each token gains its view's embedding p_k, and its frequency's (eq. 15):

        e_n = omega cos(pi n / M) + rho sin(pi n / M)
    """

    def __init__(
        self, channels: int, views: int, nodes: int, width: int, depth: int, heads: int
    ) -> None:
        super().__init__()
        self.nodes, self.heads = nodes, heads
        self.view_embedding = nn.Parameter(0.02 * torch.randn(views, channels))
        self.omega = nn.Parameter(0.02 * torch.randn(channels))
        self.rho = nn.Parameter(0.02 * torch.randn(channels))
        self.mask_token = nn.Parameter(0.02 * torch.randn(channels))
        self.narrow = nn.Linear(channels, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(depth)
        )
        self.norm = nn.LayerNorm(width)
        self.widen = nn.Linear(width, channels)

    def no_weight_decay(self) -> set[str]:
        return {"view_embedding"}

    def frequency_embedding(self, count: int) -> Tensor:
        angle = torch.arange(count, device=self.rho.device)[:, None] * (math.pi / self.nodes)
        return self.omega * angle.cos() + self.rho * angle.sin()

    def forward(self, nodes: Tensor, present: Tensor, visible: Tensor, masked: Tensor) -> Tensor:
        eyes, views, count, _ = nodes.shape
        positions = self.view_embedding[:, None] + self.frequency_embedding(count)
        # Narrowed before they are arranged, as each node appears in all K sequences.
        known = self.narrow(nodes + positions)
        blanks = self.narrow(self.mask_token + positions).expand(eyes, -1, -1, -1)
        others = other_views(views, nodes.device)
        parts = [known[:, others].flatten(2, 3), select(known, visible), select(blanks, masked)]
        tokens = torch.cat(parts, dim=2).flatten(0, 1)

        usable = functional.pad(present[:, others], (0, 1), value=True)
        barred = self._barred(usable.flatten(0, 1).repeat_interleave(count, dim=1))
        for layer in self.layers:
            tokens = layer(tokens, src_mask=barred)
        return self.widen(self.norm(tokens[:, -masked.shape[2] :])).unflatten(0, (eyes, views))

    def _barred(self, usable: Tensor) -> Tensor:
        """A token sees itself, and the earlier tokens that are not of an absent view."""
        place = torch.arange(usable.shape[1], device=usable.device)
        allowed = ((place < place[:, None]) & usable[:, None]) | (place == place[:, None])
        return ~allowed.repeat_interleave(self.heads, dim=0)


class GraphReconstructor(nn.Module):
    """GCR (eq. 13): convolve the other views' nodes, average them by frequency, then an MLP."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = GraphConvolution(channels)
        self.mlp = nn.Sequential(
            nn.Linear(channels, channels), nn.GELU(), nn.Linear(channels, channels)
        )

    def forward(self, nodes: Tensor, present: Tensor, visible: Tensor, masked: Tensor) -> Tensor:
        others = other_views(nodes.shape[1], nodes.device)
        usable = present[:, others].flatten(0, 1)
        mixed = self.convolution(nodes[:, others].flatten(0, 1), usable)
        weights = usable / usable.sum(dim=1, keepdim=True).clamp_min(1)
        mean = (mixed * weights[..., None, None]).sum(dim=1)
        return self.mlp(select(mean.view(nodes.shape), masked))


class MaskedReconstruction(nn.Module):
    """The loss (eq. 17): (1 - cosine) + alpha MSE on the masked nodes, summed over the views."""

    def __init__(self, reconstructor: nn.Module, eta: float, alpha: float) -> None:
        super().__init__()
        self.reconstructor, self.eta, self.alpha = reconstructor, eta, alpha

    def draw_mask(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The indices of the visible and of the masked nodes, each in order of frequency."""
        hidden = max(1, round(self.eta * nodes.shape[2]))
        order = torch.rand(nodes.shape[:3], device=nodes.device).argsort(dim=2)
        return order[..., hidden:].sort().values, order[..., :hidden].sort().values

    def forward(self, nodes: Tensor, present: Tensor) -> Tensor:
        visible, masked = self.draw_mask(nodes)
        predicted = self.reconstructor(nodes, present, visible, masked).to(nodes.dtype)
        # With a gradient through the targets, constant nodes would be the easiest to predict.
        target = select(nodes.detach(), masked)
        cosine = functional.cosine_similarity(predicted, target, dim=3)
        error = 1 - cosine + self.alpha * (predicted - target).square().mean(dim=3)
        counted = present & (present.sum(dim=1, keepdim=True) > 1)
        return (error.mean(dim=2) * counted).sum(dim=1).mean()


def other_views(views: int, device: torch.device) -> Tensor:
    """(K, K - 1): for each target, the other views in order."""
    rest = torch.arange(views - 1, device=device)
    return rest + (rest >= torch.arange(views, device=device)[:, None])


def select(nodes: Tensor, indices: Tensor) -> Tensor:
    return nodes.gather(2, indices[..., None].expand(-1, -1, -1, nodes.shape[3]))
