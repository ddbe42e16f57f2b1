import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.findings import NOTHING
from fundusgraph.models import Findings
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.models.paragraph.graph import NodeKind
from fundusgraph.study.documents import read_yaml
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.learner import GraderLearner
from fundusgraph.training.optimisation import build_optimiser
from tests.helpers import REPOSITORY
from tests.networks import PVT, RESNET, SWIN, batch, batch_with, context, evidence_of, paragraph
from tests.scenes import random_scene, scene

ABLATIONS = {
    name: entry["settings"]
    for name, entry in read_yaml(REPOSITORY / "config/models.yaml").items()
    if entry.get("extends") == "paragraph"
}
every_variant = pytest.mark.parametrize(
    "settings", [{}, *ABLATIONS.values()], ids=["full", *ABLATIONS]
)
FALL_BACKS = [
    NOTHING,
    scene(),
    scene([(0, 0.5, 0.5)], disc=None),
    scene([(1, 0.3, 0.5)] * 3, fovea=None),
    scene([(2, 0, 0), (3, 1, 1)], fovea=(0.3, 0.5)),
    scene(fovea=(np.nan, np.nan)),
]


@pytest.mark.parametrize("backbone", [RESNET, PVT, SWIN], ids=lambda spec: spec.name)
def test_the_bias_starts_without_effect_and_then_has_one(backbone):
    images, findings = batch(2, 1).images[:, 0], Findings.stack([scene(), random_scene(5)])
    fresh = PARAGraph(context(1, backbone), width=16).eval().encoder
    assert torch.allclose(fresh(images, findings).image, fresh.backbone(images), atol=1e-5)
    trained = paragraph(backbone).encoder
    assert not torch.allclose(trained(images, findings).image, trained.backbone(images), atol=1e-4)


@every_variant
def test_padding_batch_mates_and_the_order_of_lesions_change_nothing(settings):
    model = paragraph(most_lesions=4, **settings)
    scenes = [random_scene(count, seed=count) for count in (0, 2, 9, 30)]
    for found in scenes:
        found.lesions["area"] = 1e-4  # So that the limit has to break ties.
    shuffled = [
        replace(found, lesions=np.random.default_rng(0).permutation(found.lesions))
        for found in scenes
    ]
    together = batch_with(scenes)
    logits = model(together).logits
    assert torch.allclose(model(batch_with(shuffled)).logits, logits, atol=1e-5)
    for index, found in enumerate(scenes):
        alone = replace(together[index : index + 1], findings=batch_with([found]).findings)
        assert torch.allclose(model(alone).logits[0], logits[index], atol=1e-5)


@every_variant
@pytest.mark.parametrize("scenes", [FALL_BACKS, [NOTHING] * 2], ids=["mixed", "healthy"])
def test_every_fall_back_gives_a_finite_loss_and_gradients(settings, scenes):
    model, data = paragraph(**settings).train(), batch_with(scenes)
    loss = torch.nn.functional.cross_entropy(model(data).logits, data.labels)
    loss.backward()
    gradients = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
    assert loss.isfinite()
    assert gradients.isfinite().all()
    assert gradients.any()


@every_variant
def test_a_variant_has_no_parameter_that_it_does_not_use(settings):
    model = paragraph(**settings).train()
    model(batch_with([random_scene(20), random_scene(9)])).logits.square().sum().backward()
    assert [name for name, p in model.named_parameters() if p.grad is None] == []


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("paragraph_no_lesions", {0, 1}),
        ("paragraph_lesions", {0, 1, 4}),
        ("paragraph_no_regions", {0, 1, 2, 4}),
        ("paragraph_no_late_fusion", {0, 1, 2, 3, 4}),
        ("paragraph_no_global", {0, 2, 3, 4}),
    ],
)
def test_each_ablation_keeps_its_kinds_of_node(name, kinds):
    model = paragraph(**ABLATIONS[name])
    graph, _ = model.first_states(evidence_of(model, [random_scene(9)]))
    assert set(graph.kind.tolist()) == kinds


def test_late_fusion_adds_the_global_heads_logits():
    model, without = paragraph(), paragraph(late_fusion=False)
    evidence = evidence_of(model, [random_scene(9)])
    verdict = model.grade_evidence(evidence)
    assert torch.allclose(
        verdict.fused - verdict.graph, model.global_head(evidence.image), atol=1e-6
    )
    assert torch.equal(*without.grade_evidence(evidence)[:2])


def test_a_categorys_appearance_ignores_the_priors():
    model = paragraph()
    evidence = model.admitted(evidence_of(model, [random_scene(9)]))
    lesions = evidence.findings.lesions
    other = evidence.edited(position=lesions.position.flip(2), area=lesions.area / 2)
    (graph, h), (other_graph, other_h) = map(model.first_states, (evidence, other))
    z, other_z = (
        model.nodes.appearances(evidence, graph),
        model.nodes.appearances(other, other_graph),
    )
    assert torch.equal(
        z[graph.kind == NodeKind.CATEGORY], other_z[other_graph.kind == NodeKind.CATEGORY]
    )
    assert not torch.allclose(
        h[graph.kind == NodeKind.LESION], other_h[other_graph.kind == NodeKind.LESION]
    )


def test_without_priors_a_lesions_state_is_what_the_encoder_saw():
    model = paragraph(priors=False)
    evidence = model.admitted(evidence_of(model, [random_scene(9)]))
    graph, h = model.first_states(evidence)
    assert torch.equal(h[graph.kind == NodeKind.LESION], evidence.lesions[0])


@pytest.mark.parametrize("lesions", [False, True])
def test_only_a_lesion_graph_heeds_the_lesions(lesions):
    model, found = paragraph(lesions=lesions), random_scene(9)
    sick, healthy = (
        model(batch_with([variant])) for variant in (found, replace(found, lesions=NOTHING.lesions))
    )
    assert torch.equal(sick.logits, healthy.logits) != lesions


def test_several_views_are_averaged_and_an_absent_one_is_left_out():
    model, data = paragraph(), batch_with([random_scene(n, seed=n) for n in (3, 8, 5, 0)], views=2)
    data.present[1, 1] = False
    each = [
        model(replace(data, images=images, present=present, findings=findings)).probabilities
        for view in (slice(0, 1), slice(1, 2))
        for images, present in [(data.images[:, view], data.present[:, view])]
        for findings in [data.findings.map(lambda tensor, view=view: tensor[:, view])]
    ]
    expected = torch.stack([(each[0][0] + each[1][0]) / 2, each[0][1]])
    assert torch.allclose(model(data).probabilities, expected, atol=1e-6)


def test_the_forward_pass_runs_as_many_lines_for_many_photographs_and_lesions_as_for_few():
    def lines(scenes):
        data, count = batch_with(scenes), 0

        def trace(frame, event, _):
            nonlocal count
            # k-means repeats until it settles, however many photographs it has.
            ours = (
                "models/paragraph" in (name := frame.f_code.co_filename) and "regions" not in name
            )
            count += ours and event == "line"
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            model(data)
        finally:
            sys.settrace(before)
        return count

    model = paragraph()
    assert lines([random_scene(4)]) == lines([random_scene(90, seed) for seed in range(6)]) > 100


def test_the_backbone_the_bias_and_the_global_head_share_the_slow_rate():
    model = paragraph()
    groups = build_optimiser(model, Recipe(backbone_rate_factor=0.1)).param_groups
    slow = {p for group in groups if group["rate_factor"] == 0.1 for p in group["params"]}
    starts = ("encoder.backbone.", "encoder.position_bias.", "global_head.")
    assert slow == {p for name, p in model.named_parameters() if name.startswith(starts)}


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", torch.float32),
        ("cpu", torch.bfloat16),
        *(
            pytest.param(
                "cuda",
                dtype,
                marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"),
            )
            for dtype in (torch.bfloat16, torch.float16)
        ),
    ],
)
def test_it_learns_grades_that_only_the_lesions_show(device, precision):
    data = batch_with(
        [scene([(kind, 0.5, 0.4), (kind, 0.7, 0.6), (kind, 0.2, 0.3)]) for kind in range(4)],
        size=32,
    )
    data = replace(
        data,
        images=data.images[:1].expand_as(data.images).to(device),
        present=data.present.to(device),
        labels=data.labels.to(device),
        findings=data.findings.map(lambda tensor: tensor.to(device)),
    )
    recipe = Recipe(focal_gamma=0, clip_norm=1)
    torch.manual_seed(0)
    model = PARAGraph(context(1, size=32), width=32, heads=2, dropout=0)
    learner = GraderLearner(model, recipe, Hardware(torch.device(device), precision))
    model.train()
    losses = [learner.step(data, 3e-3)["loss"] for _ in range(80)]
    assert losses[-1] < 0.3 < np.log(4) < losses[0]


def test_mistakes_are_explained():
    with pytest.raises(ConfigError, match="Name 'segmenters'"):
        paragraph()(batch(2, 1))
    with pytest.raises(ConfigError, match="not a multiple of its 3 heads"):
        paragraph(heads=3)
