import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from fundusgraph.models.baselines.hybrid.inputs import shares
from fundusgraph.models.baselines.smvdr.selection import Experts, disagreement
from fundusgraph.models.baselines.smvdr.trunk import FusionMixer, SpatialMixer
from tests.networks import batch, method


def strong(module):
    """With weights large enough for each token to leave a mark on the later ones."""
    torch.manual_seed(0)
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.5)
    return module


def scan_by_hand(mixer, which, u):
    """One sequence (L, inner), step by step."""
    conv = mixer.convs[which]
    kernel = conv.kernel_size[0]
    padded, state, outputs = functional.pad(u, (0, 0, kernel - 1, 0)), 0, []
    for t in range(len(u)):
        x = functional.silu((padded[t : t + kernel].T * conv.weight[:, 0]).sum(dim=1) + conv.bias)
        step, b, c = mixer.x_projs[which](x).split([1, 16, 16])
        delta = functional.softplus(mixer.dt_proj(step))[:, None]
        state = (-delta * mixer.a_log.exp()).exp() * state + delta * b * x[:, None]
        outputs.append(state @ c)
    return torch.stack(outputs)


def test_the_spatial_mixer_sums_scans_by_rows_by_columns_and_in_quadrants():
    mixer = strong(SpatialMixer(4))
    tokens = torch.randn(2, 17, 4)
    paths = [
        (0, [*range(1, 17), 0]),
        (1, [1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15, 4, 8, 12, 16, 0]),
        *((2, [corner, corner + 1, corner + 4, corner + 5]) for corner in (1, 3, 9, 11)),
    ]
    u, gate = mixer.in_proj(tokens[1]).chunk(2, dim=1)
    total = torch.zeros(17, 4)
    for which, path in paths:
        total[path] += scan_by_hand(mixer, which, u[path])
    expected = mixer.out_proj(total * functional.silu(gate))
    torch.testing.assert_close(mixer(tokens)[1], expected, atol=1e-4, rtol=1e-4)


def test_fusion_scans_by_position_then_view():
    mixer = strong(FusionMixer(4))
    tokens = torch.randn(2, 2, 3, 4)
    views, positions = [0, 1, 0, 1, 0, 1], [0, 0, 1, 1, 2, 2]
    sequence = tokens[1, views, positions]
    expected = sequence + mixer.mamba(sequence[None])[0]
    torch.testing.assert_close(mixer(tokens)[1, views, positions], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("loss", [lambda o: o.losses["selection"], lambda o: o.logits[:, 0].sum()])
def test_the_selector_learns_from_its_own_loss_and_from_the_grade(loss):
    model = method("smvdr")[2].train()
    loss(model(batch())).backward()
    assert model.selector.mlp.fc1.weight.grad.any()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("bias", "share", "factor"), [(50.0, 1.0, 2), (-50.0, 1 / 17, 1)])
def test_selected_positions_and_the_class_token_are_doubled(training, bias, share, factor):
    model, seen = method("smvdr")[2].train(training), []
    model.selector.mlp.fc2.bias.data = torch.tensor([0, bias])
    for part in (model.selector, model.fusion):
        part.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    output = model(batch())
    before, after = seen
    torch.testing.assert_close(after[:, :, 0], 2 * before[:, :, 0])
    torch.testing.assert_close(after[:, :, 1:], factor * before[:, :, 1:])
    assert output.losses["selection"].item() == pytest.approx(0.1 * (share - 0.7) ** 2, rel=1e-4)


def test_each_view_mixes_the_two_experts_that_its_router_prefers():
    experts = strong(Experts(2, 4, 3))
    for router, odds in zip(experts.routers, ([6.0, 2, 1, 1], [1.0, 1, 4, 4]), strict=True):
        nn.init.zeros_(router.weight)
        router.bias.data = torch.tensor(odds).log()
    vectors = torch.randn(1, 2, 4)
    mixtures, routes = experts(vectors)
    a, b, c, d = (expert(vectors) for expert in experts.experts)
    torch.testing.assert_close(mixtures[:, 0], (0.75 * a + 0.25 * b)[:, 0])
    torch.testing.assert_close(mixtures[:, 1], (0.5 * c + 0.5 * d)[:, 1])
    torch.testing.assert_close(routes[0, 0], torch.tensor([0.6, 0.2, 0.1, 0.1]))


@pytest.mark.parametrize(
    ("routes", "present", "expected"),
    [
        ([[0.3, 0.7], [0.3, 0.7]], [True, True], 0),
        ([[1.0, 0.0], [0.0, 1.0]], [True, True], math.log(2)),
        ([[1.0, 0.0], [0.0, 1.0]], [True, False], 0),
    ],
)
def test_disagreement_of_the_routers(routes, present, expected):
    value = disagreement(torch.tensor([routes]), shares(torch.tensor([present])))
    assert value.item() == pytest.approx(expected, abs=1e-6)


def test_the_full_size_has_the_parts_of_the_authors_code():
    with torch.device("meta"):
        model = method("smvdr", 4, 224, tiny=False)[2]
    mamba = [isinstance(block.attn, SpatialMixer) for block in model.backbone.blocks]
    assert mamba == [True] * 5 + [False] * 3
    # in_proj and out_proj; three convolutions; three x_proj; dt_proj; A.
    mixer = 3 * 576**2 + (5 + 5 + 2) * 576 + 3 * 68 * 576 + 37 * 576 + 16 * 576
    assert sum(p.numel() for p in model.backbone.blocks[0].attn.parameters()) == mixer
    assert model.selector.mlp.fc1.weight.shape == (2304, 2304)
    assert len(model.view_blocks) == len(model.experts.routers) == 4
