"""The propagation matrix of a graph convolution (Kipf and Welling, ICLR 2017)."""

import torch
from torch import Tensor


def normalised_adjacency(edges: Tensor) -> Tensor:
    """D^-1/2 A D^-1/2, where A = edges + I and D holds A's row sums. `edges` is (nodes, nodes)."""
    adjacency = edges + torch.eye(len(edges), device=edges.device)
    scale = adjacency.sum(dim=1).rsqrt()
    return scale[:, None] * adjacency * scale
