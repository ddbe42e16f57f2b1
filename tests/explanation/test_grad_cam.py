from dataclasses import replace

import pytest
import torch
from torch import nn

from fundusgraph.explanation.grad_cam import GradCam, log_odds
from fundusgraph.models import GradingModel, Output
from fundusgraph.models.backbones import build_backbone
from fundusgraph.models.baselines.view_concat import ViewConcat
from fundusgraph.study.recipe import BackboneSpec
from tests.networks import PVT, RESNET, SWIN, batch, context, method, mvgfdr, shaken


def frozen(model):
    return model.eval().requires_grad_(False)


def test_it_is_the_textbook_map():
    torch.manual_seed(0)
    model, eye = frozen(ViewConcat(context(size=128))), batch(1, size=128)
    net = model.backbone.net
    model.head.weight[2:] += 0.05  # Or the map of random weights could be empty.
    maps = net.forward_features(model.backbone.normalise(eye.images[0])).requires_grad_()
    logits = model.head(maps.mean(dim=(2, 3)).flatten()[None])
    odds = logits.softmax(dim=1)[0, 2:].sum().logit()
    assert odds.item() == pytest.approx(log_odds(logits, 2).item(), abs=1e-5)
    (slopes,) = torch.autograd.grad(odds, maps)
    expected = (maps * slopes.mean(dim=(2, 3), keepdim=True)).sum(dim=1).relu()
    assert expected.any()
    assert torch.allclose(GradCam(model).maps(eye, 2), expected, atol=1e-7)


class RedIsIll(GradingModel):
    """A user's model, without any of our backbones."""

    def __init__(self):
        super().__init__(context())
        self.pool = nn.Conv2d(3, 3, 16, stride=16, groups=3, bias=False)
        nn.init.constant_(self.pool.weight, 1 / 16**2)

    def grade(self, batch):
        red = self.pool(batch.images[batch.present])[:, 0].mean()
        return Output.from_logits(red * torch.arange(5.0)[None], red[None, None])


def test_it_points_at_the_place_and_the_view_that_decide():
    model, eye = frozen(RedIsIll()), batch(1)
    cam = GradCam(model)
    eye.images.zero_()[0, 1, 0, 16:32, 48:] = 1
    eye.images[0, 0, 1, :16, :16] = 1
    assert cam.maps(eye, 1).nonzero().tolist() == [[1, 1, 3]]
    alone = replace(eye, present=torch.tensor([[False, True]]))
    assert cam.maps(alone, 1).nonzero().tolist() == [[0, 1, 3]]


def test_a_model_without_a_convolution_has_a_map_once_it_names_its_layer():
    model, eye = frozen(RedIsIll()), batch(1)
    model.pool = nn.AvgPool2d(32)
    assert GradCam(model).maps(eye, 1) is None
    model.cam_layers = lambda: [model.pool]
    eye.images.zero_()[0, 0, 0, 32:, :32] = 1
    assert GradCam(model).maps(eye, 1).nonzero().tolist() == [[0, 1, 0]]


def test_vims_map_is_on_the_grid_of_its_patches():
    """Its class token lies among the patches, and must not take the place of one."""
    model, eye = frozen(shaken(method("vim")[2])), batch(1, 1)
    (layer,) = model.cam_layers()
    shapes = []
    layer.register_forward_hook(lambda _, __, output: shapes.append(output.shape[1]))
    assert GradCam(model).maps(eye, 1).shape == (1, 4, 4)
    assert shapes == [4 * 4]


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("inception_resnet_v2", "conv2d_7b"),
        ("legacy_seresnext50_32x4d", "layer4"),
        ("mobilenetv3_small_050", "blocks"),
        ("convnext_atto", "norm_pre"),
        ("vgg11", "features"),
        ("vit_tiny_patch16_224", "blocks.11.attn.qkv"),
        ("beit_base_patch16_224", "norm"),
        ("eva02_tiny_patch14_224", "norm"),
    ],
)
def test_a_timm_backbone_names_its_last_layer_that_has_places(name, layer):
    with torch.device("meta"):
        assert build_backbone(BackboneSpec(name, "random"), 224).cam_layer == f"net.{layer}"


@pytest.mark.parametrize("backbone", [RESNET, PVT, SWIN], ids=lambda spec: spec.name)
def test_it_finds_the_last_map_of_each_kind_of_backbone_and_leaves_no_hook(backbone):
    model, eye = frozen(mvgfdr(backbone=backbone)), batch(1, size=128 if backbone is PVT else 64)
    maps = GradCam(model).maps(eye, 1)
    assert maps.any()
    assert maps.shape == (2, *[eye.images.shape[-1] // 32] * 2)
    assert not any(module._forward_hooks for module in model.modules())


@pytest.mark.parametrize(
    "name",
    ["retfound_multi_view", "mvcinn", "etmc", "tmc", "mvtsm", "smvdr", "mv_hfmd", "vim", "cabnet"],
)
def test_a_compared_method_gets_a_map_for_each_view_that_is_there(name):
    model = frozen(shaken(method(name)[2]))
    eye = batch(1, model.context.views)
    cam = GradCam(model)
    assert len(cam.maps(eye, 1)) == model.context.views
    eye.present[0, :-1] = False
    assert len(cam.maps(eye, 1)) == 1
