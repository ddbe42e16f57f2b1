import math
from dataclasses import replace

import pytest
import torch
from torch.distributions import Dirichlet, kl_divergence
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.baselines.mv_hfmd import MVHFMD, mutual_distillation
from fundusgraph.models.baselines.tmc import ETMC, TMC, combine, evidence_losses
from fundusgraph.study.recipe import BackboneSpec
from tests.networks import PVT, RESNET, batch, context, method


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_two_opinions_combined_by_hand():
    assert combine(torch.tensor([6.0, 2]), torch.tensor([2.0, 0])).tolist() == [14, 2]


def test_combining_evidence_is_dempsters_rule_on_beliefs():
    evidence = 10 * torch.rand(2, 5)
    strength = (evidence + 1).sum(dim=1)
    (b1, b2), (u1, u2) = evidence / strength[:, None], 5 / strength
    conflict = b1.outer(b2).sum() - b1 @ b2
    belief, uncertainty = (b1 * b2 + b1 * u2 + b2 * u1) / (1 - conflict), u1 * u2 / (1 - conflict)
    torch.testing.assert_close(combine(*evidence), 5 * belief / uncertainty)


def test_the_evidence_losses_by_hand_and_by_torchs_dirichlet():
    by_hand = evidence_losses(torch.ones(2), torch.tensor([1, 0]))
    assert [term.item() for term in by_hand] == pytest.approx([0.8333, 0.1931], abs=1e-4)
    evidence, truth = 10 * torch.rand(5, 5), torch.eye(5)
    expected = kl_divergence(Dirichlet(evidence * (1 - truth) + 1), Dirichlet(torch.ones(5)))
    torch.testing.assert_close(evidence_losses(evidence, truth)[1], expected)


def with_unit_evidence(kind):
    """Two grades, and every opinion is e = (1, 1)."""
    model = kind(replace(context(2), grades=2))
    for name, parameter in model.named_parameters():
        if "head" in name:
            torch.nn.init.constant_(parameter, math.log(math.e - 1) if "bias" in name else 0)
    return model


@pytest.mark.parametrize(("epoch", "weight"), [(0, 0), (4, 0.4), (25, 1)])
def test_tmcs_divergence_is_brought_in_over_ten_epochs(epoch, weight):
    model, eyes = with_unit_evidence(TMC), batch(2)
    eyes.present[:, 1] = False
    model.start_epoch(epoch)
    losses = {name: loss.item() for name, loss in model(eyes).losses.items()}
    # One view's opinion, and the combination, which is the same.
    expected = {"evidence": 2 * 0.83333, "divergence": 2 * 0.19315 * weight}
    assert losses == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("kind", "evidence"), [(TMC, 2.5), (ETMC, 4.75)])
def test_each_opinion_lowers_the_uncertainty(kind, evidence):
    output = with_unit_evidence(kind)(batch(2))
    assert output.statistics["uncertainty"].item() == pytest.approx(1 / (evidence + 1))


def test_tmc_gives_each_view_its_own_encoder_and_returns_log_probabilities():
    model, eyes = TMC(context(3)).eval(), batch(2, 3)
    eyes.present[0, 1] = False
    first, last = (
        functional.softplus(model.heads[view](model.backbones[view](eyes.images[:1, view])))
        for view in (0, 2)
    )
    alpha = combine(first, last) + 1
    output = model(replace(eyes, labels=None))
    torch.testing.assert_close(output.logits[:1].exp(), alpha / alpha.sum())
    assert not torch.equal(*(next(backbone.parameters()) for backbone in model.backbones[:2]))


def test_mutual_distillation_by_hand_and_without_a_gradient_through_the_teacher():
    joint = torch.tensor([[4.0, 0]], requires_grad=True)
    loss = mutual_distillation(joint, torch.zeros(1, 2))
    assert loss.item() == pytest.approx(0.1848, abs=1e-4)
    loss.backward()
    # As the student only: 0.1 T (p - q) / 2.
    assert joint.grad[0].tolist() == pytest.approx([0.04621, -0.04621], abs=1e-5)


def mv_hfmd(views):
    options = {"patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2}
    hybrid = BackboneSpec("vit_tiny_r_s16_p8_224", "random", options)
    model = MVHFMD(context(views, hybrid)).eval()
    torch.nn.init.normal_(model.head.weight)
    return model


def test_mv_hfmd_reads_one_class_token_and_the_marked_patches_of_the_views_present():
    model, eyes = mv_hfmd(3), batch(2, 3)
    eyes.present[1, 1] = False
    net, output = model.backbone.net, model(eyes)
    for eye, views in enumerate(([0, 1, 2], [0, 2])):
        patches = net.patch_embed(model.backbone.normalise(eyes.images[eye, views]))
        marks = model.view_embedding[0, views]
        patches = patches + net.pos_embed[:, 1:] + (marks / marks.norm(dim=1)[:, None])[:, None]
        tokens = torch.cat([net.cls_token[0] + net.pos_embed[:, 0], patches.flatten(0, 1)])
        expected = net.norm(net.blocks(tokens[None]))[0, 0]
        torch.testing.assert_close(output.embedding[eye], expected)


def test_mv_hfmds_extra_losses_come_from_each_present_view_alone():
    model, eye = mv_hfmd(3), batch(1, 3)
    eye.present[0, 1] = False
    alone, output = model.head(model.backbone(eye.images[0, [0, 2]])), model(eye)
    expected = {
        "single_view": functional.cross_entropy(alone, eye.labels.repeat(2)),
        "distillation": mutual_distillation(output.logits, alone.mean(dim=0, keepdim=True))[0],
    }
    torch.testing.assert_close(output.losses, expected)


@pytest.mark.parametrize(
    "spec", [RESNET, PVT, BackboneSpec("test_vit", "random", {"global_pool": "avg"})]
)
def test_mv_hfmd_refuses_a_backbone_without_a_class_token_to_share(spec):
    with pytest.raises(ConfigError, match="MV-HFMD cannot use the backbone"):
        MVHFMD(context(2, spec))


@pytest.mark.parametrize("name", ["retfound_multi_view", "tmc", "etmc", "mv_hfmd"])
def test_training_in_bfloat16_ignores_what_absent_views_hold(name):
    model = method(name, 3, 48)[2].to(memory_format=torch.channels_last)
    present = torch.tensor([[1, 1, 1], [0, 1, 1], [1, 0, 1], [0, 0, 0]]).bool()
    eyes = replace(batch(4, 3, 48), present=present)
    eyes.images[~present] = torch.nan
    model.start_epoch(10)
    with torch.autocast("cpu", torch.bfloat16):
        output = model(eyes)
    sum(output.losses.values(), functional.cross_entropy(output.logits, eyes.labels)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
