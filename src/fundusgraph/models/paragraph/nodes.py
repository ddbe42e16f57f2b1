"""The nodes' first states."""

import math

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_geometric.utils import scatter, softmax

from fundusgraph.models.layers import attend, node_linear
from fundusgraph.models.paragraph.encoder import Evidence
from fundusgraph.models.paragraph.graph import (
    AMOUNTS,
    CATEGORIES,
    PRIORS,
    SMALL_AREA,
    Graph,
    Members,
    Padding,
    Tiers,
)
from fundusgraph.models.paragraph.regions import REGIONS

# Not cuDNN's attention: it builds a kernel for each new shape, and this shape changes every step.
_ANY_SHAPE = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class CategoryPool(nn.Module):
    """Self-attention among the lesions of one type, and then their mean."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, vectors: Tensor, group: Tensor, groups: int, rows: Padding) -> Tensor:
        """From (lesions, width), sorted by `group`, to (groups, width)."""
        if len(vectors):
            qkv = self.qkv(vectors)
            dense = qkv.new_zeros(rows.mask.numel(), qkv.shape[1]).index_copy_(0, rows.cell, qkv)
            q, kv = dense.unflatten(0, rows.mask.shape).tensor_split([vectors.shape[1]], dim=2)
            with sdpa_kernel(_ANY_SHAPE):
                read = attend(q, kv, self.heads, rows.mask[:, None, None])
            vectors = read.flatten(0, 1).index_select(0, rows.cell)
        return self.out(scatter(vectors.float(), group, dim_size=groups, reduce="mean"))


class RegionPool(nn.Module):
    """One learnt query, shared by all regions, attends to each region's lesions."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.randn(heads, width // heads) * 0.02)
        self.kv = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, vectors: Tensor, group: Tensor, groups: int) -> Tensor:
        """From (lesions, width) to (groups, width)."""
        keys, values = self.kv(vectors).unflatten(1, (2, *self.query.shape)).unbind(1)
        scores = (keys * self.query).sum(dim=2) / math.sqrt(self.query.shape[1])
        weights = softmax(scores, group, num_nodes=groups)
        return self.out(scatter(weights[..., None] * values, group, dim_size=groups).flatten(1))


class NodeEmbedding(nn.Module):
    """h = MLP([z; priors]), where z is what the encoder saw; without priors, h = z.

    The MLP's first layer holds the paper's three projections, of place, type and area.

    Means and softmaxes cannot tell forty lesions from two hundred. With `amounts`, the disc and
    each group also get a projection of their lesions' log counts and areas, and a lesion's own area
    enters as a logarithm.
    """

    def __init__(
        self,
        image_width: int,
        width: int,
        heads: int,
        dropout: float,
        tiers: Tiers,
        priors: bool,
        amounts: bool = False,
    ) -> None:
        super().__init__()
        self.semantic = None
        if tiers.global_node:
            self.semantic = nn.Sequential(
                nn.LayerNorm(image_width),
                nn.Linear(image_width, width),
                nn.GELU(),
                nn.Dropout(dropout),
            )
        self.categories = CategoryPool(width, heads) if tiers.categories else None
        self.regions = RegionPool(width, heads) if tiers.regions else None
        self.mlp = None
        if priors:
            first = node_linear(width + PRIORS, width)
            # Type and area start as projections of their own would, or z would drown them.
            nn.init.uniform_(first.weight[:, width + 2 :], -1, 1)
            self.mlp = nn.Sequential(
                first, nn.GELU(), nn.Dropout(dropout), node_linear(width, width)
            )
        self.amounts = nn.Linear(AMOUNTS, width, bias=False) if amounts else None

    def forward(self, evidence: Evidence, graph: Graph) -> Tensor:
        """(nodes, width). The lesions must be sorted by type."""
        z, priors = self.appearances(evidence, graph), graph.priors
        if self.amounts:
            priors = torch.cat([priors[:, :-1], (priors[:, -1:] / SMALL_AREA).log1p() / 2], dim=1)
        h = self.mlp(torch.cat([z, priors], dim=1)) if self.mlp else z
        return h + self.amounts(graph.amounts) if self.amounts else h

    def appearances(self, evidence: Evidence, graph: Graph) -> Tensor:
        """Each node's z."""
        count, width = evidence.disc.shape
        lesions = evidence.lesions.flatten(0, 1)

        def pooled(pool: nn.Module | None, members: Members, groups: int, *rows: Padding) -> Tensor:
            if pool is None:
                return evidence.disc.new_zeros(count, groups, width)
            vectors = lesions.index_select(0, members.slot)
            return pool(vectors, members.group, count * groups, *rows).view(count, groups, width)

        whole = self.semantic(evidence.image) if self.semantic else torch.zeros_like(evidence.disc)
        slots = [
            evidence.disc[:, None],
            whole.view(count, -1, width),
            pooled(self.categories, graph.categories, CATEGORIES, graph.category_rows),
            pooled(self.regions, graph.regions, REGIONS),
            evidence.lesions,
        ]
        dense = torch.cat([part.float() for part in slots], dim=1)
        return dense.flatten(0, 1).index_select(0, graph.slot)
