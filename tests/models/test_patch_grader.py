import numpy as np
import pytest
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.models import Batch, ModelContext
from fundusgraph.models.backbones.patches import on_retina
from fundusgraph.models.ordinal import PACE
from fundusgraph.models.patch_grader import PatchGrader
from fundusgraph.study.recipe import BackboneSpec
from tests.helpers import TINY_BACKBONE, TINY_TRANSFORMER, drawn_eye


def grader(grades=5, backbone=TINY_TRANSFORMER, layers=(1, 2)):
    torch.manual_seed(0)
    context = ModelContext(2, grades, 64, BackboneSpec(**backbone))
    return PatchGrader(context, layers=layers, heads=2, width=8).eval().requires_grad_(False)


def pictures(*seeds):
    return (
        torch.from_numpy(np.stack([drawn_eye(seed, 64) for seed in seeds])).permute(0, 3, 1, 2)
        / 255
    )


def graded(model, images, present=None):
    present = torch.ones(1, len(images), dtype=torch.bool) if present is None else present
    return model(Batch(("eye",), images[None], present)).probabilities[0]


def test_the_features_of_a_full_picture_are_timms():
    encoder, image = grader().encoder, torch.rand(1, 3, 64, 64) / 2 + 0.1
    image[..., 40:] += 0.3  # It is the right way round already.
    blocks = encoder.net.forward_intermediates(
        encoder.normalise(image), indices=[0, 1], output_fmt="NLC", intermediates_only=True
    )
    expected = torch.cat([torch.nn.functional.layer_norm(block, (16,)) for block in blocks], dim=2)
    assert torch.allclose(encoder.patches(image).flatten(1, 2).float(), expected, atol=3e-3)


def test_the_surround_has_no_features_and_no_evidence():
    model, image = grader(), pictures(1)
    image[..., :16, :] = 0
    features = model.encoder.patches(image)
    assert not on_retina(features)[0, :2].any()
    assert on_retina(features)[0, 3:5, 2:6].all()
    assert model.evidence(features)[~on_retina(features)].max() < 1e-9


def test_a_mirror_image_gets_the_same_grade_and_the_mirrored_map():
    model, images = grader(), pictures(1, 2)
    assert torch.allclose(graded(model, images), graded(model, images.flip(3)), atol=1e-6)
    ours, mirrored = (
        model.evidence(model.encoder.patches(pictures)) for pictures in (images, images.flip(3))
    )
    assert torch.allclose(ours, mirrored.flip(2), atol=1e-6)


def test_order_repetition_and_absent_views_change_nothing():
    model, images = grader(), pictures(1, 2, 3)
    whole = graded(model, images)
    assert torch.allclose(whole, graded(model, images.flip(0)), atol=1e-6)
    one = graded(model, images[:1])
    assert torch.allclose(one, graded(model, images[:1].repeat(16, 1, 1, 1)), atol=1e-6)
    assert torch.allclose(
        one, graded(model, images, torch.tensor([[True, False, False]])), atol=1e-6
    )
    assert not torch.allclose(one, whole, atol=1e-5)


@pytest.mark.parametrize("grades", [2, 5])
def test_the_map_sums_to_the_severity_that_the_cut_points_grade(grades):
    model, image = grader(grades), pictures(3)
    severity = model.evidence(model.encoder.patches(image)).sum()
    cuts = torch.cat(
        [PACE * model.link.first_cut, torch.nn.functional.softplus(PACE * model.link.steps)]
    ).cumsum(0)
    reached = torch.cat([torch.ones(1), (severity - cuts).sigmoid(), torch.zeros(1)])
    assert torch.allclose(graded(model, image), -reached.diff(), atol=1e-5)


@pytest.mark.parametrize("wrong", [{"backbone": TINY_BACKBONE}, {"layers": (4,)}])
def test_a_backbone_without_those_blocks_is_refused(wrong):
    with pytest.raises(ConfigError, match="not a plain vision transformer"):
        grader(**wrong)
