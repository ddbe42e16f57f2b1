from dataclasses import replace

import pytest
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.preparation import prepare
from fundusgraph.models import Batch, ModelContext
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.models.mvgfdr.graph import GraphInitialisation, mean_cosine
from fundusgraph.study.recipe import BackboneSpec, Preparation
from tests.networks import PVT, RESNET, batch, mvgfdr


def inputs_of(module):
    seen = []
    module.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    return seen


@pytest.mark.parametrize("reprojection", ["shared", "per_view"])
@pytest.mark.parametrize("views", [2, 3, 4])
def test_changing_one_view_changes_anothers_tokens(reprojection, views):
    model = mvgfdr(views, reprojection=reprojection).eval()
    before_fusion, after_fusion = inputs_of(model.graphs[0]), inputs_of(model.backbone.net.layer2)
    eyes = batch(1, views)
    model(eyes)
    eyes.images[0, -1, 0] = 1
    model(eyes)
    assert torch.equal(before_fusion[0][0], before_fusion[1][0])
    assert (after_fusion[0][0] - after_fusion[1][0]).abs().max() > 1e-4


@pytest.mark.parametrize("reprojection", ["shared", "per_view"])
@pytest.mark.parametrize("backbone", [RESNET, PVT], ids=["resnet", "pvt"])
def test_the_logits_depend_on_every_stages_fusion(backbone, reprojection):
    model = mvgfdr(backbone=backbone, reprojection=reprojection).eval()
    model(batch()).logits.square().sum().backward()
    reached = [bool(fusion.convolution.weight.weight.grad.any()) for fusion in model.fusions]
    assert reached == [True] * 4


@pytest.mark.parametrize("backbone", [RESNET, PVT], ids=["resnet", "pvt"])
@pytest.mark.parametrize("reconstructor", ["cvr", "gcr"])
def test_in_eval_mode_logits_depend_on_neither_batch_nor_reconstructor(backbone, reconstructor):
    model, eyes = mvgfdr(backbone=backbone, reconstructor=reconstructor).eval(), batch(4)
    together = model(eyes)
    for parameter in model.reconstructions.parameters():
        parameter.data.fill_(float("nan"))
    alone = torch.cat([model(eyes[eye : eye + 1]).logits for eye in range(4)])
    torch.testing.assert_close(alone, together.logits)
    assert together.losses == {}


@pytest.mark.parametrize("reconstructor", ["cvr", "gcr"])
def test_every_parameter_learns(reconstructor):
    model = mvgfdr(3, PVT, reconstructor=reconstructor)
    output = model(batch(8, 3))
    (output.logits.square().sum() + output.losses["reconstruction"]).backward()
    assert [n for n, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize(
    ("selection", "reconstructor", "fused", "rebuilt"),
    [
        (False, "none", range(8), None),
        (True, "none", [6, 7], None),
        (False, "cvr", range(8), range(8)),
        (True, "cvr", [6, 7], range(6)),
    ],
    ids=["No.1", "No.2", "No.3", "Ours"],
)
def test_table_vii_fuses_and_reconstructs_the_right_nodes(selection, reconstructor, fused, rebuilt):
    model, made = mvgfdr(node_selection=selection, reconstructor=reconstructor), []
    model.graphs[0].register_forward_hook(
        lambda *call: made.append(call[2][0].unflatten(0, (3, 2)))
    )
    to_fuse = inputs_of(model.fusions[0])
    to_rebuild = inputs_of(model.reconstructions[0]) if rebuilt else None
    output = model(batch())
    assert torch.equal(to_fuse[0], made[0][:, :, list(fused)])
    assert bool(output.losses) == bool(rebuilt)
    if rebuilt:
        assert torch.equal(to_rebuild[0], made[0][:, :, list(rebuilt)])


def test_the_reconstruction_loss_is_the_mean_over_the_stages():
    model, stages = mvgfdr(), []
    for module in model.reconstructions:
        module.register_forward_hook(lambda *call: stages.append(call[2].item()))
    assert model(batch()).losses["reconstruction"].item() == pytest.approx(sum(stages) / 4)


@pytest.mark.parametrize("reprojection", ["shared", "per_view"])
def test_an_absent_view_is_as_if_the_model_had_no_place_for_it(reprojection):
    three = mvgfdr(3, reprojection=reprojection, reconstructor="none").eval()
    two = mvgfdr(2, reprojection=reprojection, reconstructor="none").eval()
    state = three.state_dict()
    two.load_state_dict({**state, "head.0.weight": state["head.0.weight"][:, 16:]})
    eyes = batch(2, 3)
    eyes.present[:, 0] = False
    rest = replace(eyes, images=eyes.images[:, 1:], present=eyes.present[:, 1:])
    torch.testing.assert_close(three(eyes).logits, two(rest).logits)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"views": 1}, "two or more views"),
        ({"nodes": 9}, "must not exceed 8"),
        ({"k_theta": 0.95}, "a node on each side"),
        ({"reprojection": "both"}, "shared or per_view"),
        ({"reconstructor_heads": 3}, "must divide"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        mvgfdr(**settings)


@torch.no_grad()
def test_no_node_is_empty_on_real_photographs_with_imagenet_weights(data_root):
    files = sorted((data_root / "DeepDRiD").rglob("*.jpg"))[:800:100]
    images = torch.stack([torch.from_numpy(prepare(f, Preparation()).pixels) for f in files]) / 255
    images = images.permute(0, 3, 1, 2).unflatten(0, (4, 2))
    torch.manual_seed(0)
    model, masses = MVGFDR(ModelContext(2, 5, 224, BackboneSpec())).eval(), []
    for graph in model.graphs:
        graph.register_forward_hook(lambda *call: masses.append(call[2].mass.sum(dim=0)))
    output = model(Batch(("",) * 4, images, torch.ones(4, 2, dtype=torch.bool)))
    for stage, mass in enumerate(masses, 1):
        mass /= mass.sum()
        assert mass.min() > 0.001
        assert 0.1 < mass[24:].sum() < 0.5
        torch.testing.assert_close(output.statistics[f"high_mass_stage{stage}"], mass[24:].sum())


def test_the_cosine_is_the_mean_over_pairs_of_different_nodes():
    nodes = torch.nn.functional.normalize(torch.randn(3, 5, 7), dim=2)
    pairs = [
        vectors[i] @ vectors[j] for vectors in nodes for i in range(5) for j in range(5) if i != j
    ]
    torch.testing.assert_close(mean_cosine(nodes), torch.stack(pairs).mean())


def test_standardising_parts_the_nodes_of_tokens_that_share_a_direction():
    torch.manual_seed(0)
    tokens = 5 * torch.rand(32) + torch.randn(4, 400, 32)
    plain, cured = (GraphInitialisation(32, 8, on)(tokens).nodes for on in (False, True))
    assert mean_cosine(plain) > 0.9
    assert mean_cosine(cured) < 0.5


def test_rescaling_enlarges_every_stages_update():
    plain, rescaled = (mvgfdr(rescale=on)(batch()).statistics for on in (False, True))
    names = [f"update_size_stage{stage}" for stage in (1, 2, 3, 4)]
    assert all(rescaled[name] > 2 * plain[name] for name in names)


def test_a_constant_reconstructs_eyes_that_are_alike_and_no_others():
    loss, present = mvgfdr(alpha=0).reconstructions[0].constant_loss, torch.ones(3, 2).bool()
    apart = torch.eye(8)[:3, None, None].expand(3, 2, 4, 8)
    assert loss(apart[:1].expand_as(apart), present) == pytest.approx(0, abs=1e-6)
    assert loss(apart, present) == pytest.approx(2)


def test_the_control_is_the_same_head_on_the_views_own_vectors():
    full, control, eyes = mvgfdr().eval(), mvgfdr(fusion=False).eval(), batch()
    assert {name.partition(".")[0] for name in control.state_dict()} == {"backbone", "head"}
    vectors = full.backbone(eyes.images.flatten(0, 1)).view(len(eyes), -1)
    torch.testing.assert_close(control(eyes).logits, full.head(vectors))
