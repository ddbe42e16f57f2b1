import math

import pytest
import torch
from torch import nn

from fundusgraph.models.mvgfdr.reconstruction import (
    CrossViewReconstructor,
    GraphReconstructor,
    MaskedReconstruction,
)

VIEWS = 3


@pytest.fixture(params=["cvr", "gcr"])
def reconstructor(request):
    torch.manual_seed(0)
    if request.param == "gcr":
        return GraphReconstructor(8)
    return CrossViewReconstructor(8, VIEWS, nodes=8, width=8, depth=2, heads=2)


def influence(reconstructor, target, present):
    """(views, nodes): which nodes the target's predictions depend on; and its mask."""
    nodes = torch.randn(1, VIEWS, 6, 8, requires_grad=True)
    visible, masked = MaskedReconstruction(reconstructor, 0.5, 0.3).draw_mask(nodes)
    predicted = reconstructor(nodes, torch.tensor([present]), visible, masked)
    (gradient,) = torch.autograd.grad(predicted[0, target].square().sum(), nodes)
    return gradient[0].abs().sum(dim=2) > 0, visible[0, target], masked[0, target]


@pytest.mark.parametrize("target", range(VIEWS))
def test_a_masked_node_cannot_reach_its_own_prediction(reconstructor, target):
    reaches, visible, masked = influence(reconstructor, target, [True] * VIEWS)
    assert not reaches[target, masked].any()
    assert reaches[torch.arange(VIEWS) != target].all()
    assert reaches[target, visible].all() == isinstance(reconstructor, CrossViewReconstructor)


def test_an_absent_view_reaches_no_prediction(reconstructor):
    reaches, _, _ = influence(reconstructor, 2, [False, True, True])
    assert not reaches[0].any()
    assert reaches[1].all()


def stock_layer(ours):
    """torch's own transformer layer, with the weights of ours."""
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True, norm_first=True)
    layer.norm1, layer.norm2, layer.self_attn.out_proj = ours.norm1, ours.norm2, ours.proj
    layer.linear1, layer.linear2 = ours.mlp.fc1, ours.mlp.fc2
    layer.self_attn.in_proj_weight.data = torch.cat([ours.q.weight, ours.kv.weight]).detach()
    layer.self_attn.in_proj_bias.data = torch.cat([ours.q.bias, ours.kv.bias]).detach()
    return layer


def test_the_cases_in_a_batch_equal_each_case_written_out():
    torch.manual_seed(0)
    cvr = CrossViewReconstructor(8, VIEWS, nodes=8, width=8, depth=2, heads=2)
    nodes = torch.randn(2, VIEWS, 6, 8)
    visible, masked = MaskedReconstruction(cvr, 0.5, 0.3).draw_mask(nodes)
    batched = cvr(nodes, torch.ones(2, VIEWS, dtype=torch.bool), visible, masked)

    def token(value, k, n):
        angle = math.pi * n / 8
        return (
            value + cvr.view_embedding[k] + cvr.omega * math.cos(angle) + cvr.rho * math.sin(angle)
        )

    for target in range(VIEWS):
        sequence = [
            token(nodes[1, k, n], k, n) for k in range(VIEWS) if k != target for n in range(6)
        ]
        sequence += [token(nodes[1, target, n], target, n) for n in visible[1, target].tolist()]
        sequence += [token(cvr.mask_token, target, n) for n in masked[1, target].tolist()]
        x = cvr.narrow(torch.stack(sequence))[None]
        for layer in map(stock_layer, cvr.layers):
            x = layer(x, src_mask=nn.Transformer.generate_square_subsequent_mask(18))
        torch.testing.assert_close(batched[1, target], cvr.widen(cvr.norm(x[0, -3:])))


@pytest.mark.parametrize(("eta", "count"), [(0.5, 12), (0.3, 7), (0.01, 1), (1.0, 24)])
def test_a_share_eta_of_the_nodes_is_masked_and_at_least_one(eta, count):
    visible, masked = MaskedReconstruction(nn.Identity(), eta, 0).draw_mask(
        torch.zeros(2, 2, 24, 1)
    )
    assert masked.shape[2] == count
    assert (torch.cat([visible, masked], dim=2).sort().values == torch.arange(24)).all()


class Constant(nn.Module):
    def __init__(self):
        super().__init__()
        self.value = nn.Parameter(torch.tensor([0.0, 2.0]))

    def forward(self, nodes, present, visible, masked):
        return self.value.expand(*masked.shape, 2)


@pytest.mark.parametrize(("present", "targets"), [([1, 1, 1], 3), ([1, 0, 1], 2), ([0, 1, 0], 0)])
def test_the_loss_sums_over_the_views_and_sends_no_gradient_to_its_targets(present, targets):
    nodes = torch.tensor([1.0, 0.0]).repeat(1, VIEWS, 4, 1).requires_grad_()
    loss = MaskedReconstruction(Constant(), 0.5, 0.3)(nodes, torch.tensor([present]).bool())
    loss.backward()
    # (0, 2) is orthogonal to (1, 0), and their mean squared error is (1 + 4) / 2.
    assert loss.item() == pytest.approx(targets * (1 + 0.3 * 2.5))
    assert nodes.grad is None
