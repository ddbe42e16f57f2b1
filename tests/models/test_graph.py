import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from fundusgraph.models.mvgfdr.fusion import GraphFusion
from fundusgraph.models.mvgfdr.graph import GraphInitialisation, soft_assign


def by_the_equations(f, w, sigma):
    """Eq. 2-3, a token and a node at a time."""
    tokens, nodes = range(len(f)), range(len(w))
    residual = [[(f[j] - w[n]) / sigma[n] for n in nodes] for j in tokens]
    weight = [[math.exp(-r.square().sum() / 2) for r in row] for row in residual]
    q = [[value / sum(row) for value in row] for row in weight]
    v = [
        sum(q[j][n] * residual[j][n] for j in tokens) / sum(q[j][n] for j in tokens) for n in nodes
    ]
    return torch.stack([node / node.norm() for node in v]), torch.tensor(q, dtype=torch.float64)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(2, 6), st.integers(6, 12))
def test_the_fast_assignment_and_nodes_equal_a_direct_loop(seed, tokens, nodes, channels):
    torch.manual_seed(seed)
    f, w = torch.randn(2, tokens, channels).double(), torch.randn(nodes, channels).double() / 2
    sigma = 0.8 + torch.rand(nodes, channels).double()
    for image, *fast in zip(f, *soft_assign(f, w, sigma)[:2], strict=True):
        torch.testing.assert_close(
            tuple(fast), by_the_equations(image, w, sigma), atol=1e-10, rtol=0
        )


@pytest.mark.parametrize("kept", [slice(None), slice(2, 3)])
def test_the_written_out_gradient_equals_finite_differences(kept):
    torch.manual_seed(0)
    f, w, sigma = torch.randn(2, 5, 6), torch.randn(3, 6) / 2, 0.8 + torch.rand(3, 6)
    inputs = [x.double().requires_grad_() for x in (f, w, sigma)]
    assert torch.autograd.gradcheck(lambda *x: tuple(soft_assign(*x, kept)), inputs)
    whole, part = soft_assign(*inputs), soft_assign(*inputs, kept)
    assert torch.equal(part.assignment, whole.assignment[..., kept])
    torch.testing.assert_close(part.mass, whole.assignment.sum(dim=1))


def test_a_node_without_tokens_gives_finite_values_and_gradients():
    f = torch.randn(1, 5, 4, requires_grad=True)
    nodes, q, _ = soft_assign(f, torch.tensor([[0.0] * 4, [50.0] * 4]), torch.ones(2, 4))
    nodes.sum().backward()
    assert q[..., 1].max() == 0
    assert nodes.isfinite().all()
    assert f.grad.isfinite().all()


@pytest.mark.parametrize(("channels", "nodes"), [(64, 32), (64, 64), (320, 48)])
def test_anchors_start_orthonormal(channels, nodes):
    anchors = GraphInitialisation(channels, nodes).anchors
    torch.testing.assert_close(anchors @ anchors.T, torch.eye(nodes))


def test_training_scales_the_anchors_and_leaves_their_cosines():
    torch.manual_seed(0)
    graph = GraphInitialisation(4, 3)
    optimiser = torch.optim.AdamW(graph.parameters(), lr=0.05)
    for _ in range(5):
        optimiser.zero_grad()
        graph(torch.randn(2, 6, 4))[0].sum().backward()
        optimiser.step()
    assert (graph.amplitude - 1).abs().min() > 1e-3
    high, low = math.cos(math.pi / 8) / math.sqrt(2), math.cos(3 * math.pi / 8) / math.sqrt(2)
    cosines = torch.tensor([[0.5] * 4, [high, low, -low, -high], [0.5, -0.5, -0.5, 0.5]])
    torch.testing.assert_close(graph.anchors / graph.amplitude, cosines)


def test_the_assignment_stays_float32_under_autocast():
    torch.manual_seed(0)
    graph, tokens = GraphInitialisation(512, 32), torch.randn(2, 49, 512)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = graph(tokens).assignment
    assert mixed.dtype == torch.float32
    torch.testing.assert_close(mixed, graph(tokens)[1], atol=0.005, rtol=0.03)


def test_twenty_adam_steps_on_sigma_cannot_hand_every_token_to_one_node():
    torch.manual_seed(0)
    graph, tokens = GraphInitialisation(512, 32), torch.randn(2, 49, 512)
    optimiser = torch.optim.Adam([graph.spread], lr=1e-3)
    for _ in range(20):
        optimiser.zero_grad()
        (-graph(tokens)[1][..., 0].mean()).backward()
        optimiser.step()
    assert graph(tokens)[1][..., 0].mean() < 0.15


@pytest.mark.parametrize("reprojection", ["shared", "per_view"])
def test_fusion_follows_equations_8_to_10(reprojection):
    torch.manual_seed(0)
    fusion = GraphFusion(6, reprojection)
    nodes, q = functional.normalize(torch.randn(1, 3, 2, 6), dim=3), torch.rand(1, 3, 5, 2)
    v = torch.cat(list(nodes[0]))
    z = functional.gelu((v @ v.T).softmax(dim=1) @ v @ fusion.convolution.weight.weight.T)
    per_view = torch.stack([q[0, k] @ z[2 * k : 2 * k + 2] for k in range(3)])
    expected = per_view.sum(dim=0, keepdim=True) if reprojection == "shared" else per_view
    torch.testing.assert_close(fusion(nodes, q, torch.ones(1, 3, dtype=torch.bool))[0], expected)
