"""From one severity to the probabilities of ordered grades."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class CumulativeLink(nn.Module):
    """P(grade >= k) = sigmoid(severity - cut_k), with learnt, rising cuts (McCullagh, 1980).

    Shapes:
        severity: (eyes,)
        returns:  (eyes, grades), log-probabilities
    """

    def __init__(self, grades: int) -> None:
        super().__init__()
        self.first_cut = nn.Parameter(torch.tensor([1.5]))
        # The steps between the cuts, before a softplus.
        self.steps = nn.Parameter(torch.full((grades - 2,), 0.7))

    def forward(self, severity: Tensor) -> Tensor:
        steps = functional.softplus(self.steps)
        above = severity[:, None] - torch.cat([self.first_cut, steps]).cumsum(dim=0)
        # The differences of neighbouring sigmoids, in a form that cannot round to 0.
        return (
            functional.pad(functional.logsigmoid(above), (1, 0))
            + functional.pad(functional.logsigmoid(-above), (0, 1))
            + functional.pad((-torch.expm1(-steps)).log(), (1, 1))
        )
