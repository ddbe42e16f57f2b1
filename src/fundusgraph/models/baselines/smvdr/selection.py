"""The two choices that SMVDR learns: of positions, and of experts."""

import torch
from timm.layers import Mlp
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.baselines.hybrid.blocks import initialised

_EXPERTS = 4
_CHOSEN = 2


class Selector(nn.Module):
    """From tokens (eyes, views, N, width) to s in {0, 1}, (eyes, N). The class token has s = 1.

    Training samples s, and passes the gradient through a Gumbel softmax.
    """

    def __init__(self, views: int, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(views * width)
        self.mlp = initialised(Mlp(views * width, views * width, 2))

    def forward(self, tokens: Tensor) -> Tensor:
        logits = self.mlp(self.norm(tokens[:, :, 1:].transpose(1, 2).flatten(2))).float()
        if self.training:
            selected = functional.gumbel_softmax(logits, hard=True)[..., 1]
        else:
            selected = logits.argmax(dim=2).float()
        return functional.pad(selected, (1, 0), value=1.0)


class Experts(nn.Module):
    """Each view's own router mixes its best two of four shared experts."""

    def __init__(self, views: int, width: int, hidden: int) -> None:
        super().__init__()
        self.routers = nn.ModuleList(nn.Linear(width, _EXPERTS) for _ in range(views))
        self.experts = nn.ModuleList(
            Mlp(width, hidden, hidden, act_layer=nn.ReLU) for _ in range(_EXPERTS)
        )
        initialised(self)

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """From (eyes, views, width) to the mixture and the softmax over all the experts.

        Shapes:
            mixture: (eyes, views, hidden)
            softmax: (eyes, views, experts)
        """
        by_view = [router(vectors[:, view]) for view, router in enumerate(self.routers)]
        logits = torch.stack(by_view, dim=1).float()
        best, chosen = logits.topk(_CHOSEN, dim=2)
        gates = torch.zeros_like(logits).scatter(2, chosen, best.softmax(dim=2))
        opinions = torch.stack([expert(vectors) for expert in self.experts], dim=2)
        return (gates[..., None] * opinions).sum(dim=2), logits.softmax(dim=2)


def disagreement(routes: Tensor, shares: Tensor) -> Tensor:
    """|mean_v H(p_v) - H(mean_v p_v)|, averaged over eyes: 0 if all views are routed alike.

    Shapes:
        routes: (eyes, views, experts), the p_v
        shares: (eyes, views, 1), the weights of the means
    """
    each = (shares * _entropy(routes)).sum(dim=1)
    return (each - _entropy((shares * routes).sum(dim=1))).abs().mean()


def _entropy(p: Tensor) -> Tensor:
    return -(p * p.clamp_min(1e-9).log()).sum(dim=-1, keepdim=True)
