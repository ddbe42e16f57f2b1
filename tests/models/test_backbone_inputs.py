"""Normalisation and pooling, from the recipe or from a known weights file."""

from dataclasses import replace

import pytest
import timm
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import build_backbone
from fundusgraph.models.factory import build_from_recipe
from fundusgraph.study.recipe import BackboneSpec, Recipe
from fundusgraph.study.specs import ModelSpec
from fundusgraph.training.model_folder import load_model
from tests.networks import PVT, RESNET

GREEN, DINO = "vit_small_patch14_reg4_dinov2", "vit_large_patch14_dinov2.lvd142m"
SMALL = {"embed_dim": 12, "depth": 2, "num_heads": 2, "init_values": 1.0}


def vit(name, size):
    torch.manual_seed(0)
    return timm.create_model(name, img_size=size, num_classes=0, **SMALL).eval()


def picture(size):
    return torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(1))


def saved(content, folder):
    torch.save(content, folder / "weights.pth")
    return str(folder / "weights.pth")


def test_retfound_green_gives_the_features_of_its_authors_recipe(tmp_path):
    theirs = vit(GREEN, 392)
    theirs.global_pool = "avg"
    spec = BackboneSpec(GREEN, saved(theirs.state_dict(), tmp_path), SMALL)
    ours = build_backbone(spec, 392).eval()
    torch.testing.assert_close(ours(picture(392)), theirs((picture(392) - 0.5) / 0.5))

    overridden = build_backbone(replace(spec, mean=[0.1, 0.2, 0.3], pooling="token"), 56)
    assert overridden.mean.flatten().tolist() == pytest.approx([0.1, 0.2, 0.3])
    assert (overridden.std.flatten().tolist(), overridden.net.global_pool) == ([0.5] * 3, "token")


def test_other_weights_of_that_architecture_keep_timms_settings(tmp_path):
    spec = BackboneSpec(GREEN, saved(vit(GREEN, 518).state_dict(), tmp_path), SMALL)
    backbone = build_backbone(spec, 56)
    assert (backbone.mean[0].item(), backbone.net.global_pool) == (pytest.approx(0.485), "token")


def test_a_model_keeps_them_without_the_file_and_hands_them_on(finished):
    file = saved(vit(GREEN, 392).state_dict(), finished.folder)
    backbone = {"name": GREEN, "weights": file, "options": SMALL}
    recipe = {"preparation": {"size": 42}, "epochs": 1}

    def train(entry):
        models = {"own": {"extends": "backbone", "method_recipe": recipe, **entry}}
        shown = {"tables": {"main": {"rows": ["own"]}}, "figures": {"map": None}}
        finished.write_study(splits=1, models=models, **shown)
        assert finished.run("cache", "train") == [0, 0]
        study = finished.study()
        return study.layout.model(*study.runs.values())

    recipe["backbone"] = backbone
    first = train({})
    (finished.folder / "weights.pth").unlink()
    for folder in (first, train({"start_from": str(first)})):
        loaded = load_model(folder).backbone
        assert (loaded.std.flatten().tolist(), loaded.net.global_pool) == ([0.5] * 3, "avg")


@pytest.mark.parametrize("chunk", ["blocks.", "blocks.0."], ids=["plain", "in chunks"])
def test_the_teacher_of_a_dinov2_checkpoint_loads(tmp_path, chunk):
    theirs = vit(DINO, 56)
    teacher = {
        f"backbone.{name.replace('blocks.', chunk)}": tensor
        for name, tensor in {**theirs.state_dict(), "mask_token": torch.ones(1, 12)}.items()
    }
    teacher |= {f"{head}_head.mlp.0.weight": torch.ones(2, 12) for head in ("dino", "ibot")}
    ours = build_backbone(BackboneSpec(DINO, saved({"teacher": teacher}, tmp_path), SMALL), 56)
    torch.testing.assert_close(ours.eval()(picture(56)), theirs(ours.normalise(picture(56))))


@pytest.mark.parametrize("spec", [RESNET, PVT], ids=["timm", "own"])
def test_any_backbone_takes_the_recipes_normalisation(spec):
    backbone = build_backbone(replace(spec, mean=0.5, std=[0.5, 0.25, 1]), 32)
    assert backbone.normalise(torch.ones(1, 3, 1, 1)).flatten().tolist() == [1, 2, 0.5]


@pytest.mark.parametrize(("spec", "message"), [(RESNET, "no pooling 'token'"), (PVT, "no effect")])
def test_a_pooling_that_cannot_be_had_is_refused(spec, message):
    model = ModelSpec("fundusgraph.models.baselines.view_concat:ViewConcat")
    with pytest.raises(ConfigError, match=message):
        build_from_recipe(model, Recipe(replace(spec, pooling="token")), 1, 5)


def test_they_enter_an_id_only_when_set_and_do_not_pass_to_another_network():
    assert Recipe().settings["backbone"].keys() == {"name", "weights", "options"}
    assert Recipe(BackboneSpec(mean=0)).settings["backbone"]["mean"] == 0
