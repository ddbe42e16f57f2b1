"""QAGCN: a graph convolution over the photographs of a batch, with a quality score for each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import build_backbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.layers import normalised_adjacency
from fundusgraph.models.views import PresentViews

_NEIGHBOURS = 4
_RADIUS = 0.1
_QUALITY_WEIGHT = 0.1


@torch.no_grad()
def batch_edges(images: Tensor, vectors: Tensor) -> Tensor:
    """(n, n), 1 where either photograph is among the other's nearest, or within the radius.

    Distance is the mean of that between pixels and that between vectors, each as a share of its
    largest value in the batch.
    """
    distances = (_relative_distances(images) + _relative_distances(vectors)) / 2
    distances.fill_diagonal_(torch.inf)
    nearest = distances.topk(min(_NEIGHBOURS, len(distances) - 1), largest=False).indices
    edges = (distances < _RADIUS).scatter(1, nearest, True)
    return (edges | edges.T).float()


class GraphLayer(nn.Module):
    """ReLU(BatchNorm(A X W + b))"""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.norm = nn.BatchNorm1d(outputs)
        self.dropout = nn.Dropout(dropout)
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        # A lone photograph has no batch statistics, so it is given the running ones.
        self.norm.train(self.training and len(nodes) > 1)
        return self.dropout(self.norm(self.linear(adjacency @ nodes)).relu())


class QAGCN(GradingModel):
    """h = ReLU(GCN(f) + f), s = sigmoid(MLP(h)), and logits = s Linear(h).

    No quality labels exist: the extra loss, -ln s, calls every photograph good.

    Args:
        hidden: The widths between the graph's layers. The last is also that of the MLP.
    """

    reads_batch = True

    def __init__(self, context: ModelContext, *, hidden: Sequence[int] = (512, 256)) -> None:
        super().__init__(replace(context, views=1))
        widths = list(hidden) if isinstance(hidden, list | tuple) else []
        if not widths or not all(isinstance(n, int) and n > 0 for n in widths):
            raise ConfigError("Correct the settings of QAGCN: hidden must be a list of widths.")
        self.backbone = build_backbone(context.backbone, context.size)
        width = self.backbone.width
        self.layers = nn.ModuleList(GraphLayer(*pair, 0.2) for pair in pairwise([width, *widths]))
        self.layers.append(GraphLayer(widths[-1], width, dropout=0.0))
        self.quality = nn.Sequential(
            nn.Linear(width, widths[-1]), nn.ReLU(), nn.Dropout(0.3), nn.Linear(widths[-1], 1)
        )
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, context.grades))

    def grade(self, batch: Batch) -> Output:
        views = PresentViews.of(batch)
        images = views.pack(batch.images)
        nodes = vectors = self.backbone(images)
        adjacency = normalised_adjacency(batch_edges(self.backbone.normalise(images), vectors))
        for layer in self.layers:
            nodes = layer(nodes, adjacency)
        embedding = views.unpack((nodes + vectors).relu())[:, 0]
        score = self.quality(embedding).float()
        losses = {"quality": -_QUALITY_WEIGHT * functional.logsigmoid(score).mean()}
        logits = score.sigmoid() * self.head(embedding)
        return Output.from_logits(logits, embedding, losses if self.training else None)


def _relative_distances(points: Tensor) -> Tensor:
    flat = points.flatten(1).float()
    # By matrix products, the distance between near copies would be lost in rounding.
    distances = torch.cdist(flat, flat, compute_mode="donot_use_mm_for_euclid_dist")
    return distances / distances.max().clamp_min(torch.finfo(flat.dtype).tiny)
