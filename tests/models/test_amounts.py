"""How much disease there is: in the lesion graphs' upper nodes, and in the controls."""

import math

import pytest
import torch

from fundusgraph.models import Findings
from fundusgraph.models.baselines.lesion_counts import LesionCounts
from fundusgraph.models.paragraph.graph import NodeKind, Tiers, build_graph
from tests.networks import batch_with, context, evidence_of, paragraph
from tests.scenes import scene

# With a disc of 0.1, an area of 1e-5 is one unit.
THREE = scene([(0, 0.4, 0.4, 1e-5), (0, 0.6, 0.4, 2e-5), (2, 0.5, 0.7, 7e-5)], diameter=0.1)
SCALED = [math.log(3), 0, math.log(2), 0, math.log(4) / 2, 0, math.log(8) / 2, 0]


def test_the_disc_has_all_lesions_and_a_group_its_members():
    graph = build_graph(Findings.stack([THREE]), Tiers())
    assert graph.amounts[graph.kind == NodeKind.DISC][0].tolist() == pytest.approx(SCALED, abs=1e-5)
    for kind in (NodeKind.CATEGORY, NodeKind.REGION):
        counts = graph.amounts[graph.kind == kind][:, :4].expm1().sum(dim=0)
        assert counts.tolist() == pytest.approx([2, 0, 1, 0], abs=1e-5)
    assert not graph.amounts[
        (graph.kind == NodeKind.LESION) | (graph.kind == NodeKind.GLOBAL)
    ].any()


@pytest.mark.parametrize("amounts", [False, True])
def test_only_with_amounts_does_the_graph_tell_few_like_lesions_from_many(amounts):
    model = paragraph(amounts=amounts, regions=False)
    few, many = (
        model.grade_evidence(evidence_of(model, [scene([(1, 0.7, 0.3)] * count)])).graph
        for count in (20, 90)
    )
    assert ((few - many).abs().max() > 0.02) == amounts


def test_the_control_is_a_cumulative_link_on_log_counts_and_areas():
    model = LesionCounts(context(1)).requires_grad_(False)
    model.counts.weight.copy_(torch.arange(8.0) / 4)
    severity = sum(n / 4 * value for n, value in enumerate(SCALED))
    cuts = [3 + n * math.log1p(math.e) for n in range(4)]
    at_least = model(batch_with([THREE])).probabilities[0].flip(0).cumsum(0).flip(0)[1:]
    expected = [1 / (1 + math.exp(cut - severity)) for cut in cuts]
    assert at_least.tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("backbone", [False, True])
def test_the_control_looks_at_the_picture_only_beside_a_backbone(backbone):
    model, eyes = LesionCounts(context(1), backbone=backbone).eval(), batch_with([THREE, THREE])
    first, second = model(eyes).logits
    assert torch.equal(first, second) != backbone
