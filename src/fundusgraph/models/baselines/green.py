"""GREEN (Liu et al., MICCAI 2020): a graph over the grades re-ranks a CNN's logits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.models.base import Batch, ModelContext, Output
from fundusgraph.models.baselines.single_view import SingleView
from fundusgraph.models.layers import normalised_adjacency

_NEIGHBOUR_WEIGHT = 0.2


class GradeGraph(nn.Module):
    """One vector a grade, (grades, width): G = A LeakyReLU(A W1) W2.

    A is the normalised ReLU(L + L^T), with L learnt and strictly lower triangular. As in the
    authors' code, only the inner A passes a gradient to L.
    """

    def __init__(self, grades: int, width: int) -> None:
        super().__init__()
        self.lower = nn.Parameter(torch.full((grades - 1,), _NEIGHBOUR_WEIGHT).diag(-1))
        self.first = _uniform(grades, width // 2)
        self.second = _uniform(width // 2, width)

    @property
    def adjacency(self) -> Tensor:
        lower = self.lower.tril(-1)
        return normalised_adjacency((lower + lower.T).relu())

    def forward(self) -> Tensor:
        adjacency = self.adjacency
        return adjacency.detach() @ functional.leaky_relu(adjacency @ self.first, 0.2) @ self.second


class GREEN(SingleView):
    """logits = Linear(f) (1 + sigmoid(f G^T)), where the second f passes no gradient."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        self.graph = GradeGraph(context.grades, self.backbone.width)

    def grade(self, batch: Batch) -> Output:
        plain = super().grade(batch)
        gate = (plain.embedding.detach() @ self.graph().T).sigmoid()
        return Output.from_logits(plain.logits * (1 + gate), plain.embedding)


def _uniform(inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(inputs, outputs).uniform_(-(outputs**-0.5), outputs**-0.5))
