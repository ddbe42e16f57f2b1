"""Graph fusion (eq. 8-10): the selected nodes of all views meet, and return to the tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class GraphConvolution(nn.Module):
    """Z = GELU(A V W), where A is the row softmax of V V^T over the nodes of all views.

    Shapes:
        nodes:   (eyes, K, m, C), and so is the result
        present: (eyes, K); an absent view's nodes send nothing
    """

    def __init__(self, channels: int, gain: float = 1.0) -> None:
        super().__init__()
        self.gain = gain
        self.weight = nn.Linear(channels, channels, bias=False)

    def forward(self, nodes: Tensor, present: Tensor) -> Tensor:
        v = nodes.flatten(1, 2)
        affinity = v @ v.transpose(1, 2)
        absent = ~present.repeat_interleave(nodes.shape[2], dim=1)[:, None]
        # Finite, so that an eye without any view gives numbers and not NaN.
        adjacency = affinity.masked_fill(absent, torch.finfo(affinity.dtype).min).softmax(dim=2)
        return functional.gelu(self.weight(self.gain * adjacency @ v)).view(nodes.shape)


class GraphFusion(nn.Module):
    """The update to each view's tokens.

    `shared` is eq. 10 as printed: one map, the sum over views of Q_k Z_k, for all views, though
    their pixels are not aligned. With `per_view`, view k receives Q_k Z_k.

    Nodes have unit length, and tokens a length of about sqrt(C). With `rescale`, W gets nodes of
    the tokens' length, so that the update is not lost beside them.

    Shapes:
        nodes:      (eyes, K, m, C)
        assignment: (eyes, K, N, m), zero for an absent view
        returns:    (eyes, 1, N, C) if shared, else (eyes, K, N, C)
    """

    def __init__(self, channels: int, reprojection: str, rescale: bool = False) -> None:
        super().__init__()
        self.convolution = GraphConvolution(channels, channels**0.5 if rescale else 1.0)
        self.shared = reprojection == "shared"

    def forward(self, nodes: Tensor, assignment: Tensor, present: Tensor) -> Tensor:
        fused = self.convolution(nodes, present)
        if self.shared:
            return (assignment.transpose(1, 2).flatten(2) @ fused.flatten(1, 2))[:, None]
        return assignment @ fused
