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
from timm.layers import Mlp
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.layers import attend
from fundusgraph.models.mvgfdr.fusion import GraphConvolution


class DecoderLayer(nn.Module):
    """A pre-norm transformer layer that works out only its last `keep` tokens.

    Shapes:
        tokens:  (sequences, T, width)
        allowed: (sequences, 1, T, T), true where a token (row) may see another (column)
        returns: (sequences, keep, width)
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.q, self.kv = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.proj = nn.Linear(width, width)
        self.mlp = Mlp(width, 2 * width)

    def forward(self, tokens: Tensor, allowed: Tensor, keep: int) -> Tensor:
        normed = self.norm1(tokens)
        q, kv = self.q(normed[:, -keep:]), self.kv(normed)
        tokens = tokens[:, -keep:] + self.proj(attend(q, kv, self.heads, allowed[:, :, -keep:]))
        return tokens + self.mlp(self.norm2(tokens))


class CrossViewReconstructor(nn.Module):
    """CVR: a causal transformer over other views' nodes, visible nodes, then mask tokens.

    Each token gains its view's embedding p_k, and its frequency's (eq. 15):

        e_n = omega cos(pi n / M) + rho sin(pi n / M)
    """

    def __init__(
        self, channels: int, views: int, nodes: int, width: int, depth: int, heads: int
    ) -> None:
        super().__init__()
        self.nodes = nodes
        self.view_embedding = nn.Parameter(0.02 * torch.randn(views, channels))
        self.omega = nn.Parameter(0.02 * torch.randn(channels))
        self.rho = nn.Parameter(0.02 * torch.randn(channels))
        self.mask_token = nn.Parameter(0.02 * torch.randn(channels))
        self.narrow = nn.Linear(channels, width)
        self.layers = nn.ModuleList(DecoderLayer(width, heads) for _ in range(depth))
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
        context = known.index_select(1, others.flatten()).view(eyes, views, -1, known.shape[3])
        parts = [context, select(known, visible), select(blanks, masked)]
        tokens = torch.cat(parts, dim=2).flatten(0, 1)

        usable = functional.pad(present[:, others], (0, 1), value=True)
        allowed = _causal_mask(usable.flatten(0, 1).repeat_interleave(count, dim=1))
        for layer in self.layers:
            # Of the last layer's output, only the mask tokens are read.
            keep = masked.shape[2] if layer is self.layers[-1] else tokens.shape[1]
            tokens = layer(tokens, allowed, keep)
        return self.widen(self.norm(tokens)).unflatten(0, (eyes, views))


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
        return self._loss(predicted, select(nodes.detach(), masked), present)

    @torch.no_grad()
    def constant_loss(self, nodes: Tensor, present: Tensor) -> Tensor:
        """The loss of a guess that ignores the eye: each node's mean over the other eyes."""
        others = nodes.sum(dim=(0, 1), keepdim=True) - nodes.sum(dim=1, keepdim=True)
        return self._loss(functional.normalize(others, dim=3).expand_as(nodes), nodes, present)

    def _loss(self, predicted: Tensor, target: Tensor, present: Tensor) -> Tensor:
        cosine = functional.cosine_similarity(predicted, target, dim=3)
        error = 1 - cosine + self.alpha * (predicted - target).square().mean(dim=3)
        counted = present & (present.sum(dim=1, keepdim=True) > 1)
        return (error.mean(dim=2) * counted).sum(dim=1).mean()


def other_views(views: int, device: torch.device) -> Tensor:
    """(K, K - 1): for each target, the other views in order."""
    rest = torch.arange(views - 1, device=device)
    return rest + (rest >= torch.arange(views, device=device)[:, None])


def select(nodes: Tensor, indices: Tensor) -> Tensor:
    """Gather nodes (eyes, K, L, C) at `indices` (eyes, K, any)."""
    return nodes.gather(2, indices[..., None].expand(-1, -1, -1, nodes.shape[3]))


def _causal_mask(usable: Tensor) -> Tensor:
    """A token sees itself, and the earlier tokens that are not of an absent view."""
    place = torch.arange(usable.shape[1], device=usable.device)
    return (((place < place[:, None]) & usable[:, None]) | (place == place[:, None]))[:, None]
