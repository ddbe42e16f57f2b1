"""From one severity to the probabilities of ordered grades."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Adam moves a parameter by about the learning rate in a step, which suits a layer's many small
# weights. A cut must travel several units, and so is stored divided by this.
PACE = 10.0


class CumulativeLink(nn.Module):
    """P(grade >= k) = sigmoid(severity - cut_k), with learnt, rising cuts (McCullagh, 1980).

    Shapes:
        severity: (eyes,)
        returns:  (eyes, grades), log-probabilities
    """

    def __init__(self, grades: int) -> None:
        super().__init__()
        self.first_cut = nn.Parameter(torch.tensor([3 / PACE]))
        # The steps between the cuts, before a softplus.
        self.steps = nn.Parameter(torch.full((grades - 2,), 1 / PACE))

    def forward(self, severity: Tensor) -> Tensor:
        steps = functional.softplus(PACE * self.steps)
        above = severity[:, None] - torch.cat([PACE * self.first_cut, steps]).cumsum(dim=0)
        # The differences of neighbouring sigmoids, in a form that cannot round to 0.
        return (
            functional.pad(functional.logsigmoid(above), (1, 0))
            + functional.pad(functional.logsigmoid(-above), (0, 1))
            + functional.pad((-torch.expm1(-steps)).log(), (1, 1))
        )
