import pytest
import torch
from torch import nn
from torch.nn import functional

from fundusgraph.models import Findings
from fundusgraph.models.backbones import Features
from fundusgraph.models.paragraph.encoder import PositionBias, sample
from fundusgraph.models.paragraph.frame import DiscFrame
from fundusgraph.models.paragraph.graph import Padding, Tiers, build_graph
from fundusgraph.models.paragraph.nodes import CategoryPool, RegionPool
from fundusgraph.models.paragraph.reasoning import GatedAttention, Reasoning
from tests.scenes import random_scene, scene

GRAPH = build_graph(Findings.stack([random_scene(7), random_scene(0)]), Tiers())


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_sampling_is_bilinear_with_aligned_corners():
    maps = torch.randn(2, 3, 5, 7)
    points = torch.cat([torch.rand(2, 9, 2), torch.tensor([[[0.0, 0], [1, 1]]] * 2)], dim=1)
    direct = functional.grid_sample(maps, 2 * points[:, None] - 1, align_corners=True)
    assert torch.allclose(sample(maps, points), direct[:, :, 0].mT, atol=1e-5)


def test_the_positional_bias_sees_each_tokens_distance_and_direction():
    bias = PositionBias(3)
    bias.mlp = nn.Identity()
    found = scene(disc=(0.25, 0.25), fovea=(0.75, 0.25), diameter=0.25)
    tokens = bias(
        Features(torch.zeros(1, 4, 3), (2, 2)), DiscFrame.of(Findings.stack([found]))
    ).tokens
    root = 0.5**0.5
    expected = [[0, 0, 0], [2, 0, 1], [2, -1, 0], [4 * root, -root, root]]
    assert torch.allclose(tokens[0], torch.tensor(expected), atol=1e-5)


def test_gated_attention_is_its_formula():
    layer, h = GatedAttention(8, 2), torch.randn(len(GRAPH.kind), 8)
    bias, g = torch.randn(GRAPH.edges.shape[1], 2), torch.rand(len(h))
    x, direct = (h @ layer.project.weight.T).view(-1, 2, 4), torch.zeros(len(h), 2, 4)
    for i in range(len(h)):
        incoming = GRAPH.edges[1] == i
        j = GRAPH.edges[0, incoming]
        for head in range(2):
            s = (
                x[j, head] @ layer.source[head]
                + x[i, head] @ layer.target[head]
                + bias[incoming, head]
            )
            direct[i, head] = (functional.leaky_relu(s, 0.2).softmax(0) * g[i] * g[j]) @ x[j, head]
    gates = g[GRAPH.edges].prod(dim=0)
    assert torch.allclose(layer(h, GRAPH.edges, bias, gates), direct.flatten(1), atol=1e-5)


def test_attention_sums_to_one_and_closed_gates_pass_nothing():
    layer, h = GatedAttention(8, 2), torch.randn(len(GRAPH.kind), 8)
    bias = torch.randn(GRAPH.edges.shape[1], 2)
    weights = layer.attention(h.view(-1, 2, 4), GRAPH.edges, bias)
    assert torch.allclose(
        torch.zeros(len(h), 2).index_add(0, GRAPH.edges[1], weights), torch.ones(2)
    )
    assert not layer(h, GRAPH.edges, bias, torch.zeros(len(bias))).any()


@pytest.mark.parametrize("gating", [True, False])
def test_the_gates_start_as_the_sigmoid_of_the_confidence(gating):
    reasoning, seen = Reasoning(8, 2, 1, 0, gating), []
    reasoning.attention[0].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[2:]))
    reasoning(torch.randn(len(GRAPH.kind), 8), GRAPH)
    g = GRAPH.confidence.sigmoid() if gating else torch.ones(len(GRAPH.kind))
    assert not seen[0].any()
    assert torch.allclose(seen[1], g[GRAPH.edges].prod(dim=0))


def test_a_graph_without_edges_skips_the_layers_whatever_its_batch_mates():
    graph = build_graph(Findings.stack([scene(), random_scene(4)]), Tiers(global_node=False))
    h = torch.randn(len(graph.kind), 8)
    unchanged = (Reasoning(8, 2, 3, 0, True)(h, graph) == h).all(dim=1)
    assert unchanged.tolist() == [True] + [False] * (len(h) - 1)


def test_a_category_is_the_mean_of_self_attention_among_its_lesions():
    pool, direct = CategoryPool(8, 2), nn.MultiheadAttention(8, 2)
    direct.in_proj_weight, direct.in_proj_bias = pool.qkv.weight, pool.qkv.bias
    direct.out_proj.load_state_dict(pool.out.state_dict())
    vectors, group = torch.randn(6, 8), torch.tensor([0, 0, 0, 2, 3, 3])
    pooled = pool(vectors, group, 5, Padding.of(group))
    for number in (0, 2, 3):
        members = vectors[group == number]
        assert torch.allclose(
            pooled[number], direct(members, members, members)[0].mean(dim=0), atol=1e-5
        )


def test_a_region_is_one_query_attending_to_its_lesions():
    pool, vectors, group = RegionPool(8, 2), torch.randn(6, 8), torch.tensor([1, 0, 1, 1, 0, 1])
    nn.init.normal_(pool.query)
    k, v = pool.kv(vectors[group == 1]).view(-1, 2, 2, 4).permute(1, 2, 0, 3)
    direct = functional.scaled_dot_product_attention(pool.query[:, None], k, v).flatten()
    assert torch.allclose(pool(vectors, group, 2)[1], pool.out(direct), atol=1e-5)
