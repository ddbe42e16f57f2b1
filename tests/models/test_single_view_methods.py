from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models import Batch
from fundusgraph.models.baselines.cabnet import CABNet, CategoryAttention, GlobalAttention
from fundusgraph.models.baselines.green import GREEN, GradeGraph
from fundusgraph.models.baselines.qagcn import QAGCN, batch_edges
from fundusgraph.models.layers import normalised_adjacency
from fundusgraph.study.recipe import BackboneSpec
from tests.networks import PVT, SWIN, batch, context, method


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_global_attention_with_neutral_channel_gates():
    attention = GlobalAttention(3)
    for parameter in attention.channels.fc2.parameters():
        torch.nn.init.zeros_(parameter)
    result = attention(torch.full((1, 3, 2, 2), 2.0))
    torch.testing.assert_close(result, torch.full((1, 3, 2, 2), 0.7311), rtol=0, atol=1e-4)


def test_category_attention_weighs_each_grades_maps_by_their_maxima():
    attention, maps = CategoryAttention(3, grades=2), torch.rand(1, 3, 1, 2)
    detected = torch.full((1, 10, 1, 2), 2.0)
    attention.detect.register_forward_hook(lambda *_: detected)
    torch.testing.assert_close(attention(maps), 4 * maps)
    # Grade 0 has S = 3 and F = (1, 2); grade 1 keeps S = 2 and F = (2, 2).
    detected[0, :5, 0] = torch.tensor([[5.0, 0], [0, 10], [0, 0], [0, 0], [0, 0]])
    torch.testing.assert_close(attention(maps), maps * torch.tensor([3.5, 5]))


def test_cabnets_attention_stays_open_for_every_photograph_of_a_batch_that_it_learns():
    model, eyes = method("cabnet")[2], batch(6, 1)
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(25):
        output = model(eyes)
        optimiser.zero_grad()
        functional.cross_entropy(output.logits, eyes.labels).backward()
        optimiser.step()
    lengths = output.embedding.norm(dim=1)
    assert lengths.min() > lengths.max() / 100


def test_cabnet_takes_a_channels_last_map_and_refuses_a_backbone_without_one():
    model, images = CABNet(context(1, SWIN)).eval(), batch(2, 1).images[:, 0]
    maps = model.backbone.last_map(images)
    torch.testing.assert_close(maps.mean(dim=(2, 3)), model.backbone(images))
    for spec in (PVT, BackboneSpec("test_vit", "random")):
        with pytest.raises(ConfigError, match="gives no feature map"):
            CABNet(context(1, spec))


def test_greens_graph_starts_as_a_chain_of_neighbouring_grades():
    adjacency = GradeGraph(5, 8).adjacency
    assert adjacency[0].tolist() == pytest.approx([0.8333, 0.1543, 0, 0, 0], abs=1e-4)
    torch.testing.assert_close(adjacency, adjacency.T)


def test_a_silent_graph_scales_greens_logits_by_one_and_a_half():
    model = GREEN(context(1))
    torch.nn.init.zeros_(model.graph.second)
    output = model(batch(3, 1))
    torch.testing.assert_close(output.logits, 1.5 * model.head(output.embedding))


def test_greens_gate_trains_the_graph_and_not_the_encoder():
    model = GREEN(context(1))
    torch.nn.init.zeros_(model.head.weight)
    model(batch(3, 1)).logits.sum().backward()
    assert not any(parameter.grad.any() for parameter in model.backbone.parameters())
    assert torch.equal(model.graph.lower.grad != 0, model.graph.lower != 0)


def test_the_normalised_adjacency_of_a_path():
    edges = torch.tensor([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])
    side = 6**-0.5
    expected = torch.tensor([[1 / 2, side, 0], [side, 1 / 3, side], [0, side, 1 / 2]])
    torch.testing.assert_close(normalised_adjacency(edges), expected)


def test_edges_join_the_four_nearest_and_all_within_the_radius():
    points = torch.tensor([0.0, 1, 2, 3, 4, 5, 6, 100])[:, None]
    expected = 1 - torch.eye(8)
    expected[7, :3] = expected[:3, 7] = 0
    assert torch.equal(batch_edges(points, points), expected)
    # Without the far point, the radius is below every distance: the ends no longer meet.
    assert batch_edges(points[:7], points[:7])[0].tolist() == [0, 1, 1, 1, 1, 0, 0]


def test_pixels_and_vectors_count_alike_whatever_their_scales():
    images, vectors = torch.rand(12, 3, 4, 4), torch.randn(12, 5)
    edges = batch_edges(images, vectors)
    assert torch.equal(edges, batch_edges(vectors / 64, images * 64))
    assert not torch.equal(edges, batch_edges(images, torch.zeros(12, 5)))


def test_qagcn_follows_a_permutation_of_its_batch_but_depends_on_who_is_in_it():
    model, eyes = method("qagcn")[2].eval(), batch(9, 1)
    logits, order = model(eyes).logits, torch.randperm(9)
    permuted = model(Batch(eyes.ids, eyes.images[order], eyes.present)).logits
    torch.testing.assert_close(permuted, logits[order])
    assert model.reads_batch
    assert not torch.allclose(model(eyes[:1]).logits, logits[:1], atol=1e-3)


def test_an_absent_photograph_is_no_node_of_qagcns_graph():
    model, eyes = method("qagcn")[2].eval(), batch(7, 1)
    eyes.present[6] = False
    torch.testing.assert_close(model(eyes).logits[:6], model(eyes[:6]).logits)


def test_qagcn_scales_its_logits_by_the_quality_and_trains_on_one_photograph():
    model = method("qagcn")[2]
    for parameter in (*model.quality[-1].parameters(), model.head[-1].weight):
        torch.nn.init.zeros_(parameter)
    output = model(batch(1, 1))
    torch.testing.assert_close(output.logits[0], model.head[-1].bias / 2)
    assert output.losses["quality"].item() == pytest.approx(0.06931, abs=1e-5)
    assert all(layer.norm.num_batches_tracked == 0 for layer in model.layers)
    model(batch(2, 1))
    assert all(layer.norm.num_batches_tracked == 1 for layer in model.layers)


@pytest.mark.parametrize("hidden", [512, [], [8, 0]])
def test_qagcn_refuses_impossible_widths(hidden):
    with pytest.raises(ConfigError, match="hidden must be a list"):
        QAGCN(context(1), hidden=hidden)


@pytest.mark.parametrize("name", ["retfound", "retfound_multi_view"])
def test_retfound_starts_undecided_and_is_not_so_named_without_its_weights(name):
    entry, _, model = method(name)
    probabilities = model(batch()).probabilities
    torch.testing.assert_close(probabilities, torch.full((3, 5), 0.2), rtol=0, atol=1e-3)
    assert "retfound" not in entry["label_without_weights"].lower()


@pytest.mark.parametrize("name", ["cabnet", "green", "qagcn", "vim", "se_bn_inception"])
def test_every_parameter_gets_a_gradient_in_bfloat16_with_a_view_absent(name):
    model = method(name, size=48)[2].to(memory_format=torch.channels_last)
    eyes = replace(batch(3, 2, 48), present=torch.tensor([[1, 1], [0, 1], [1, 0]]).bool())
    with torch.autocast("cpu", torch.bfloat16):
        output = model(eyes)
    functional.cross_entropy(output.logits, eyes.labels).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
