"""Gated attention over the graph, and the readout."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax

from fundusgraph.models.layers import attend, node_linear
from fundusgraph.models.paragraph.graph import Graph, NodeKind

_QUERIES = 5


class GatedAttention(MessagePassing):  # type: ignore[misc]
    """For each head, and each edge from j to i:

        s_ij = LeakyReLU(w_src . W h_j + w_dst . W h_i + B[type_ij])
        m_i  = sum_j softmax_j(s_ij) g_i g_j W h_j

    The gates come after the softmax, so a doubtful sender is quieter and no other is louder.

    Shapes:
        h, result: (nodes, width)
        edges:     (2, edges)
        bias:      (edges, heads), B[type_ij]
        gate:      (edges,), g_i g_j
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(aggr="sum", node_dim=0)
        self.project = node_linear(width, width, bias=False)
        self.source = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width // heads)))
        self.target = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width // heads)))

    def forward(self, h: Tensor, edges: Tensor, bias: Tensor, gate: Tensor) -> Tensor:
        x = self.project(h).unflatten(1, self.source.shape)
        weight = self.attention(x, edges, bias) * gate[:, None]
        return self.propagate(edges, x=x, weight=weight).flatten(1)

    def attention(self, x: Tensor, edges: Tensor, bias: Tensor) -> Tensor:
        """(edges, heads), from W h as (nodes, heads, width / heads)."""
        sender, receiver = edges
        scores = (x * self.source).sum(dim=2)[sender] + (x * self.target).sum(dim=2)[receiver]
        return softmax(functional.leaky_relu(scores + bias, 0.2), receiver, num_nodes=len(x))

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight[..., None] * x_j


class Reasoning(nn.Module):
    """Layers of h_i += LN(GELU(Linear(m_i))), with gates g = sigmoid(a c + b) of the confidence."""

    def __init__(self, width: int, heads: int, layers: int, dropout: float, gating: bool) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.gate = nn.Parameter(torch.tensor([1.0, 0.0])) if gating else None
        # An edge's type is the kind of its sender and of its receiver.
        self.edge_bias = nn.Parameter(torch.zeros(len(NodeKind), len(NodeKind), heads))
        self.attention = nn.ModuleList(GatedAttention(width, heads) for _ in range(layers))
        self.update = nn.ModuleList(
            nn.Sequential(node_linear(width, width), nn.GELU(), nn.LayerNorm(width))
            for _ in range(layers)
        )

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        sender, receiver = graph.edges
        bias = self.edge_bias[graph.kind[sender], graph.kind[receiver]]
        g = torch.ones_like(graph.confidence)
        if self.gate is not None:
            g = torch.sigmoid(self.gate[0] * graph.confidence + self.gate[1])
        # A graph without edges is left alone, whatever its batch mates have.
        linked = torch.zeros_like(g).index_fill_(0, receiver, 1)[:, None]
        h = self.dropout(h)
        for attention, update in zip(self.attention, self.update, strict=True):
            h = h + linked * update(attention(h, graph.edges, bias, g[sender] * g[receiver]))
        return h


class Readout(nn.Module):
    """Learnt queries attend to every node but the lesions."""

    def __init__(self, width: int, heads: int, grades: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.queries = nn.Parameter(torch.randn(_QUERIES, width) * 0.02)
        self.q = nn.Linear(width, width)
        self.kv = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)
        self.classifier = nn.Sequential(
            nn.Linear(_QUERIES * width, width),
            nn.LayerNorm(width),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(width, grades),
        )

    def forward(self, h: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """The graph's logits, and the embedding (photographs, queries * width) behind them."""
        kv = self.kv(graph.upper(h))
        q = self.q(self.queries).expand(len(kv), -1, -1)
        read = attend(q, kv, self.heads, graph.filled[:, None, None, : graph.uppers])
        embedding = self.out(read).flatten(1)
        return self.classifier(embedding), embedding
