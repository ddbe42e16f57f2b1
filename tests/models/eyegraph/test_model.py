import itertools
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.findings import NOTHING, Detections, landmark
from fundusgraph.models.eyegraph import EyeGraph
from fundusgraph.models.eyegraph.model import count_features
from fundusgraph.models.paragraph.graph import NodeKind, Tiers, build_graph
from tests.models.eyegraph.test_mapping import DISC, MACULA, mapped
from tests.networks import PVT, RESNET, SWIN, batch, batch_with, context, eyegraph
from tests.scenes import random_scene, scene

NO_DISC = Detections(landmark(), DISC.fovea, DISC.lesions)
NO_FOVEA = Detections(DISC.disc, landmark(), DISC.lesions)


def with_views(eyes, order):
    findings = eyes.findings.map(lambda tensor: tensor[:, order])
    images, present = eyes.images[:, order], eyes.present[:, order]
    return replace(eyes, images=images, present=present, findings=findings)


def graph_of(*views):
    evidence, _ = eyegraph().encode(batch_with(views, len(views)))
    return build_graph(evidence.findings, Tiers(), evidence.views)


def test_the_graph_has_a_global_node_for_each_view_and_one_node_for_a_lesion_seen_twice():
    graph = graph_of(MACULA, DISC)
    assert graph.kind.tolist() == [0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]
    # A global node knows where its view points: at the fovea, and at the disc.
    assert graph.priors[1:3, :2].flatten().tolist() == pytest.approx([2.5, 0, 0, 0])
    sender, receiver = graph.edges
    for node in (1, 2):
        assert sorted(receiver[sender == node].tolist()) == [0, 3, 4, 5, 6, 7, 8]


def test_an_unplaced_lesion_has_a_category_but_no_region_and_is_not_on_the_disc():
    graph = graph_of(NO_DISC)
    assert graph.kind.tolist() == [0, 1, 2, 2, 4, 4]
    sender, receiver = graph.edges
    assert (graph.kind[receiver[graph.kind[sender] == NodeKind.LESION]] == NodeKind.CATEGORY).all()
    assert graph.priors.isfinite().all()


def test_counts_go_from_the_fullest_quadrant_to_the_emptiest():
    places = [(0.1, 0.1), (0.1, 0.9), (0.15, 0.9), (0.2, 0.9), (0.9, 0.1), (0.8, 0.1)]
    lesions = mapped(scene([(1, *place) for place in places]), NO_DISC).findings.lesions
    counts = count_features(lesions).expm1().round().view(5, 4)
    assert counts[:, 1].tolist() == [3, 2, 1, 0, 1]


@pytest.mark.parametrize("backbone", [RESNET, PVT, SWIN], ids=lambda spec: spec.name)
@torch.no_grad()
def test_the_order_of_views_does_not_change_the_result(backbone):
    views = [MACULA, DISC, NO_DISC, NO_FOVEA, random_scene(30, 1), random_scene(40, 2)]
    model, eyes = eyegraph(backbone), batch_with(views, 3)
    expected = model(eyes).logits
    for order in itertools.permutations(range(3)):
        assert torch.allclose(model(with_views(eyes, list(order))).logits, expected, atol=1e-5)
    assert not torch.allclose(model(with_views(eyes, [0, 1])).logits, expected, atol=1e-3)


@torch.no_grad()
def test_an_eye_is_graded_alike_alone_in_a_batch_and_beside_an_absent_view():
    model, eyes = eyegraph(), batch_with([MACULA, DISC, random_scene(50), random_scene(9, 1)], 2)
    eyes = replace(eyes, present=torch.tensor([[False, True], [True, True]]))
    together = model(eyes).logits
    assert torch.allclose(model(with_views(eyes[:1], [1])).logits, together[:1], atol=1e-5)
    assert torch.allclose(model(eyes[1:]).logits, together[1:], atol=1e-5)


@pytest.mark.parametrize("setting", ["merging", "quadrants"])
@torch.no_grad()
def test_each_setting_has_an_effect(setting):
    whole, reduced = eyegraph(), eyegraph(**{setting: False})
    reduced.load_state_dict(whole.state_dict(), strict=False)
    eyes = batch_with([MACULA, DISC], 2)
    assert not torch.allclose(whole(eyes).logits, reduced(eyes).logits, atol=1e-3)


@pytest.mark.parametrize("narrow", [False, True])
def test_every_weight_gets_a_finite_gradient_whatever_the_eyes_lack(narrow):
    views = [MACULA, DISC, NO_DISC, NO_DISC, NOTHING, NOTHING, NO_FOVEA, random_scene(40)]
    model, eyes = eyegraph().train(), batch_with(views, 2)
    eyes.present[2] = False
    with torch.autocast("cpu", torch.bfloat16, enabled=narrow):
        logits = model(eyes).logits
    functional.cross_entropy(logits.float(), eyes.labels).backward()
    assert logits.isfinite().all()
    for name, weight in model.named_parameters():
        assert weight.grad.isfinite().all(), name
        assert weight.grad.any(), name


def test_it_learns_a_grade_that_only_the_merged_count_tells():
    """Each view shows two exudates: the same two, or two others."""

    def eye(seed, same):
        x = 0.3 + 0.1 * torch.rand(1, generator=torch.Generator().manual_seed(seed)).item()
        rows = [[(2, x, y), (2, x + 0.2, y)] for y in (0.6, 0.6 if same else 0.65)]
        return [scene(lesions, (0.2, 0.5), (0.45, 0.5), 0.1) for lesions in rows]

    def eyes(first):
        views = [view for n in range(8) for view in eye(first + n, same=n % 2)]
        data = batch_with(views, 2)
        return replace(data, images=data.images * 0, labels=torch.arange(8) % 2)

    model, training, new = eyegraph(dropout=0), eyes(0), eyes(100)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(25):
        optimiser.zero_grad()
        functional.cross_entropy(model(training).logits, training.labels).backward()
        optimiser.step()
    assert torch.equal(model(new).logits.argmax(dim=1), new.labels)


def test_it_says_what_it_lacks():
    with pytest.raises(ConfigError, match="Name 'segmenters'"):
        eyegraph()(batch())
    with pytest.raises(ConfigError, match="not a multiple"):
        EyeGraph(context(), width=10, heads=4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@torch.no_grad()
def test_cuda_agrees_with_the_cpu():
    model, eyes = eyegraph(), batch_with([MACULA, DISC, NO_DISC, random_scene(40)], 2)
    expected, findings = model(eyes).logits, eyes.findings.map(torch.Tensor.cuda)
    moved = replace(eyes, images=eyes.images.cuda(), present=eyes.present.cuda(), findings=findings)
    assert torch.allclose(model.cuda()(moved).logits.cpu(), expected, atol=1e-2)
