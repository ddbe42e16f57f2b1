"""Plain vision transformers under the staged models: cut in quarters, or frozen below a pyramid."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.eyes import Eyes
from fundusgraph.explanation.grad_cam import GradCam
from fundusgraph.models.backbones import build_backbone, build_staged_backbone
from fundusgraph.models.backbones.patches import frozen_encoder
from fundusgraph.models.baselines.cabnet import CABNet
from fundusgraph.models.baselines.tmc import ETMC
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.study.recipe import Augmentation, BackboneSpec, Recipe
from fundusgraph.training.batches import evaluation_batches, training_batches
from fundusgraph.training.features import FeatureCache
from fundusgraph.training.freezing import Freezer
from tests.helpers import TINY_TRANSFORMER, drawn_eye
from tests.networks import batch, batch_with, context, eyegraph, mvgfdr, paragraph
from tests.scenes import random_scene, scene

SMALL = TINY_TRANSFORMER["options"]
VIT = BackboneSpec("vit_small_patch14_reg4_dinov2", "random", {**SMALL, "depth": 6})
RETFOUND = BackboneSpec("retfound", "random", {**SMALL, "depth": 4})
PYRAMID = BackboneSpec(
    "patch_pyramid",
    "random",
    {**SMALL, "encoder": TINY_TRANSFORMER["name"], "layers": [1, 2], "widths": [8, 8, 16, 16]},
)
CPU = torch.device("cpu")


@pytest.mark.parametrize("spec", [VIT, RETFOUND], ids=lambda spec: spec.name)
def test_a_transformers_quarters_compute_what_the_whole_does(spec):
    whole, staged = build_backbone(spec, 64).eval(), build_staged_backbone(spec, 64).eval()
    staged.load_state_dict(whole.state_dict())
    images = batch(2, 1).images[:, 0]
    torch.testing.assert_close(staged(images), whole(images))
    assert staged.stem(images).to_map().shape == (2, 16, 8, 8)


def test_a_transformer_of_three_blocks_is_refused():
    with pytest.raises(ConfigError, match="has 3 blocks, too few for 4 stages"):
        build_staged_backbone(BackboneSpec(**TINY_TRANSFORMER), 64)


def test_frozen_stages_hold_a_transformers_embeddings_and_first_blocks():
    model = mvgfdr(backbone=VIT)
    Freezer(model, Recipe(frozen_stages=2))
    learning = {
        name for name, parameter in model.backbone.net.named_parameters() if parameter.requires_grad
    }
    parts = {".".join(name.split(".")[:2]) for name in learning}
    assert parts == {"blocks.3", "blocks.4", "blocks.5", "norm.weight", "norm.bias"}


@pytest.mark.parametrize("spec", [VIT, PYRAMID], ids=lambda spec: spec.name)
@pytest.mark.parametrize("build", [mvgfdr, paragraph, eyegraph])
def test_the_graph_models_train_on_them(build, spec):
    model = build(backbone=spec).train()
    output = model(batch_with([random_scene(5, seed) for seed in range(6)], views=2))
    (output.logits[:, 0].sum() + sum(output.losses.values())).backward()
    first = "project.weight" if spec is PYRAMID else "patch_embed.proj.weight"
    gradient = next(
        parameter.grad for name, parameter in model.named_parameters() if name.endswith(first)
    )
    assert gradient.isfinite().all()
    assert gradient.any()
    if encoder := frozen_encoder(model):
        assert all(parameter.grad is None for parameter in encoder.parameters())


def some_eyes(pixels, findings):
    rows, ids = np.array([[0, 1], [2, -1]]), ("a", "b")
    return Eyes(ids, ids, np.array([0, 3]), rows, pixels, dict(enumerate(findings)))


@pytest.mark.parametrize(
    "build",
    [
        mvgfdr,
        paragraph,
        eyegraph,
        *(lambda backbone, kind=kind: kind(context(2, backbone)) for kind in (CABNet, ETMC)),
    ],
)
def test_cached_features_give_the_grades_that_pictures_give(build, tmp_path):
    model = build(backbone=PYRAMID).eval()
    encoder = frozen_encoder(model)
    for other in (module for module in model.modules() if type(module) is type(encoder)):
        other.load_state_dict(encoder.state_dict())
    pixels = np.stack([drawn_eye(seed, 64) for seed in range(3)])
    eyes = some_eyes(pixels, [random_scene(4, seed) for seed in range(3)])
    cached = FeatureCache(tmp_path, encoder, Augmentation()).attach(eyes)
    fresh, stored = (model(next(evaluation_batches(data, 2, CPU))) for data in (eyes, cached))
    torch.testing.assert_close(stored.probabilities, fresh.probabilities, atol=1e-4, rtol=0)


def test_a_lesion_follows_its_picture_into_a_cached_copy(tmp_path):
    class Greens:
        """Stands in for the transformer: a picture's features are its green pixels."""

        layers, patch, mean, state_dict = (), (1, 1), torch.zeros(1), dict

        def patches(self, images):
            return images[:, 1, :, :, None].half()

    pixels, places = np.full((3, 64, 64, 3), 40, np.uint8), [(20, 40), (44, 30), (25, 22)]
    for picture, (x, y) in zip(pixels, places, strict=True):
        picture[y - 1 : y + 2, x - 1 : x + 2] = 200
    findings = [scene([(0, (x + 0.5) / 64, (y + 0.5) / 64)]) for x, y in places]
    recipe = Recipe(augmentation=Augmentation(rotation=180), cached_copies=4, batch_size=2)
    eyes = FeatureCache(tmp_path, Greens(), recipe.augmentation).attach(
        some_eyes(pixels, findings), 4
    )
    seen = set()
    for seed in range(4):
        (augmented,) = training_batches(eyes, recipe, CPU, seed)
        spots = (augmented.findings.lesions.position[augmented.present][:, 0] * 64).long().tolist()
        assert all(
            picture[0, y, x] > 0.45
            for picture, (x, y) in zip(augmented.images[augmented.present], spots, strict=True)
        )
        seen |= set(map(tuple, spots))
    assert len(seen) > len(places)


def test_grad_cam_reads_the_pyramids_last_stage():
    """The stages halve a grid of 16 patches three times."""
    size = 16 * SMALL["patch_size"]
    model = MVGFDR(context(2, PYRAMID, size), nodes=8, reconstructor="none")
    eye = replace(batch(1, size=size), labels=None)
    assert model.cam_layers() == [model.backbone.stages[3]]
    assert GradCam(model.eval().requires_grad_(False)).maps(eye, 1).shape == (2, 2, 2)


def test_the_spread_is_measured_once_and_again_after_untrained_weights_are_loaded():
    backbone = build_staged_backbone(PYRAMID, 64).train()
    untrained = {name: tensor.clone() for name, tensor in backbone.state_dict().items()}
    first, second = torch.randn(2, 3, backbone.encoder.width, 8, 8)
    backbone(first)
    backbone(second)
    torch.testing.assert_close(backbone.spread, first.std(dim=(0, 2, 3)))
    backbone.load_state_dict(untrained)
    backbone(second)
    torch.testing.assert_close(backbone.spread, second.std(dim=(0, 2, 3)))
