from dataclasses import replace

import numpy as np
import pytest
import torch

from fundusgraph.data.findings import NOTHING
from fundusgraph.explanation.attribution import attribution, integrated_gradients
from fundusgraph.explanation.degradation import (
    corrupt,
    degradation,
    draw_faults,
    invent,
    with_invented,
)
from fundusgraph.explanation.encoding import EncodedBatch
from fundusgraph.explanation.faithfulness import Deletions, faithfulness
from fundusgraph.metrics.analyses import FRACTIONS, faithfulness_scores, shares_by_grade
from fundusgraph.models.paragraph.graph import NodeKind
from tests.networks import batch_with, evidence_of, paragraph
from tests.scenes import random_scene

SCENES = [random_scene(count, seed=count) for count in (10, 2, 0, 5)]


@pytest.fixture(scope="module")
def model():
    return paragraph()


def batches_of(model, scenes=SCENES):
    index = torch.arange(len(scenes))
    return [EncodedBatch(evidence_of(model, scenes), index, index % 5)]


@torch.no_grad()
def invented_in(model, scenes):
    whole = batch_with(scenes)
    findings = invent(whole.findings.map(lambda tensor: tensor[:, 0]), np.random.default_rng(0))
    return model.encoder(whole.images[:, 0], findings)


@torch.no_grad()
def probabilities(model, found):
    """The slow way: encode the photograph again."""
    return model(batch_with([found])).probabilities[0].numpy()


def test_curves_and_scores_equal_those_of_grading_each_edit_afresh(model):
    found = SCENES[0]
    values = {
        name: curves[0, 0]
        for name, curves in faithfulness(model, batches_of(model, [found])).items()
    }

    def without(lesions):
        return probabilities(model, replace(found, lesions=np.delete(found.lesions, lesions)))

    grades, whole = np.arange(5), without([])
    order = np.argsort([-abs((without([j]) - whole) @ grades) for j in range(10)])
    assert values["ranked"][::2] == pytest.approx(
        [without(order[:n]) @ grades for n in range(11)], abs=1e-5
    )
    assert values["inserted"][::2] == pytest.approx(
        [without(order[n:]) @ grades for n in range(11)], abs=1e-5
    )
    answer = whole.argmax()
    assert values["deleting_top"] == pytest.approx((whole - without(order[:2]))[answer], abs=1e-6)
    assert values["keeping_top"] == pytest.approx((whole - without(order[2:]))[answer], abs=1e-6)


def test_deletion_curves_share_their_ends_and_insertion_swaps_them(model):
    values = faithfulness(model, batches_of(model))
    ranked, random, inserted = (
        values[name][..., [0, -1]] for name in ("ranked", "random", "inserted")
    )
    assert ranked.shape == (2, 2, 2)  # Two photographs have three lesions or more.
    assert np.abs(np.diff(ranked)).min() > 1e-4
    assert random == pytest.approx(ranked, abs=1e-5)
    assert inserted[..., ::-1] == pytest.approx(ranked, abs=1e-5)


def test_the_forty_most_confident_lesions_are_the_candidates(model):
    found = random_scene(50)
    evidence = model.admitted(evidence_of(model, [found]))
    confidence = evidence.findings.lesions.confidence[0, Deletions(model, evidence).candidates]
    assert confidence.tolist() == sorted(found.lesions["confidence"], reverse=True)[:40]


def test_the_gap_is_the_area_between_the_curves():
    ranked = np.broadcast_to(2 * (1 - FRACTIONS) ** 2, (3, 2, 21))
    random = np.broadcast_to(2 * (1 - FRACTIONS), (3, 2, 21))
    falls = np.array([[0.1, 0.2]] * 3)
    values = {"ranked": ranked, "random": random, "deleting_top": falls, "keeping_top": -falls}
    scores = faithfulness_scores(values)
    assert scores["deletion_gap_auc_fused"] == pytest.approx(1 / 3, abs=1e-3)
    rising = faithfulness_scores({**values, "ranked": 4 - ranked, "random": 4 - random})
    assert rising["deletion_gap_auc_fused"] == pytest.approx(-1 / 3, abs=1e-3)
    assert rising["deletion_change_auc_fused"] == pytest.approx(1 / 3, abs=1e-3)
    assert (scores["deleting_top_graph"], scores["keeping_top_fused"]) == pytest.approx((0.2, -0.1))


@pytest.mark.parametrize("most_lesions", [100, 2])
def test_rate_0_is_clean_and_missing_everything_is_a_healthy_eye(most_lesions, monkeypatch):
    model, seen = paragraph(most_lesions=most_lesions), []
    clean, healthy = (
        model(batch_with(scenes)).logits
        for scenes in (SCENES, [replace(found, lesions=NOTHING.lesions) for found in SCENES])
    )
    grade_evidence = model.grade_evidence
    monkeypatch.setattr(
        model, "grade_evidence", lambda evidence: seen.append(grade_evidence(evidence)) or seen[-1]
    )
    batches = [replace(batches_of(model)[0], invented=invented_in(model, SCENES))]
    values = degradation(model, batches, len(SCENES), lambda chances: chances.argmax(axis=1))
    predictions = values["predictions"]
    assert all(torch.allclose(output.fused, clean, atol=1e-5) for output in seen[:4])
    assert torch.allclose(seen[-4].fused, healthy, atol=1e-5)
    assert (values["missed_graph"][-1] == seen[-4].graph.argmax(dim=1).numpy()).all()
    assert (predictions[:, 0] == clean.argmax(dim=1).numpy()).all()
    assert (predictions[0, -1] == healthy.argmax(dim=1).numpy()).all()


def test_each_fault_does_what_it_says(model):
    evidence = evidence_of(model, SCENES)
    before = evidence.findings.lesions
    rank, other = draw_faults(evidence, np.random.default_rng(0))
    picked = rank < torch.tensor([[5], [1], [0], [5]])
    missed, confused, invented = (
        corrupt(evidence, fault, picked, other)
        for fault in ("missed", "misclassified", "false_positive")
    )
    assert missed.findings.lesions.present.sum(dim=1).tolist() == [5, 1, 0, 0]
    assert torch.equal(confused.findings.lesions.type != before.type, picked)
    assert confused.findings.lesions.confidence[picked].min() > 0.9999
    copies = invented.findings.lesions.map(lambda tensor: tensor[:, 10:])
    assert invented.findings.lesions.present.sum(dim=1).tolist() == [15, 3, 0, 10]
    assert torch.equal(copies.position, before.position)
    assert (copies.type != before.type)[picked].all()
    assert torch.equal(invented.lesions[:, 10:], evidence.lesions)


def test_invented_lesions_land_in_a_clean_eye_too_and_are_seen_where_they_lie(model):
    scenes = [random_scene(30, seed=1), *SCENES]
    evidence = with_invented(evidence_of(model, scenes), invented_in(model, scenes), 0.4)
    lesions = evidence.findings.lesions
    assert lesions.present.sum(dim=1).tolist() == [30 + 12, 10 + 4, 2 + 4, 0 + 4, 5 + 4]
    assert (lesions.position[:, 30:] - 0.5).norm(dim=2).max() <= 0.35
    with torch.no_grad():
        afresh = model.encoder(batch_with(scenes).images[:, 0], evidence.findings)
    assert torch.allclose(evidence.lesions, afresh.lesions, atol=1e-5)


def test_with_many_steps_the_attributions_sum_to_the_change_of_the_logit(model):
    with torch.no_grad():
        graph, h = model.first_states(evidence_of(model, SCENES))
        grades = torch.tensor([0, 1, 2, 3])
        start, end = (model.readout(model.reasoning(x, graph), graph)[0] for x in (0 * h, h))
    signed = integrated_gradients(model, graph, h, grades, steps=200).sum(dim=1)
    sums = torch.zeros(4).index_add(0, graph.filled.nonzero()[:, 0], signed)
    assert sums == pytest.approx((end - start)[range(4), grades], rel=0.02, abs=1e-4)
    assert sums.abs().mean() > 0.01


def test_shares_are_group_means_that_sum_to_one(model):
    values = attribution(model, batches_of(model))
    graph, h = model.first_states(evidence_of(model, SCENES[:1]))
    strength = integrated_gradients(model, graph, h, torch.tensor(values["predicted"][:1])).norm(
        dim=1
    )
    means = np.array([strength[graph.kind == kind].mean() for kind in list(NodeKind)[:4]])
    assert values["groups"][0] == pytest.approx(means / means.sum(), abs=1e-4)
    assert values["groups"][2, 2:].tolist() == [0, 0]
    assert np.isnan(values["types"][2]).all()
    assert (values["types"][1] > 0).tolist() == [
        kind in SCENES[1].lesions["type"] for kind in range(4)
    ]


def test_only_correct_predictions_count_towards_a_grades_shares():
    shares = np.array([[1, 0], [0, 1], [0.5, 0.5], [np.nan, np.nan]])
    values = {"label": np.array([1, 1, 1, 1]), "predicted": np.array([1, 0, 1, 1]), "types": shares}
    means, counts = shares_by_grade(values, "types", 2)
    assert (means.tolist(), counts.tolist()) == ([[0, 0], [0.75, 0.25]], [0, 2])
