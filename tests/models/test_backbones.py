import pathlib
from dataclasses import replace

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import StagedBackbone, build_backbone, build_staged_backbone, pvt
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.study.recipe import BackboneSpec
from tests.networks import PVT, RESNET, batch, context

SWIN = BackboneSpec(
    "swin_tiny_patch4_window7_224",
    "random",
    {"embed_dim": 8, "depths": [1, 2, 1, 1], "num_heads": [1, 1, 2, 2]},
)
FAMILIES = [
    RESNET,
    SWIN,
    BackboneSpec("convnext_atto", "random"),
    BackboneSpec("pvt_v2_b0", "random"),
]


@pytest.mark.parametrize("spec", FAMILIES, ids=lambda spec: spec.name)
@pytest.mark.parametrize("size", [64, 100])
def test_stage_by_stage_equals_timms_own_forward(spec, size):
    backbone, images = build_staged_backbone(spec, size).eval(), torch.rand(2, 3, size, size)
    features = backbone.stem(images)
    for stage, channels in enumerate(backbone.channels):
        features = backbone.stage(stage, features)
        assert features.tokens.shape == (2, features.grid[0] * features.grid[1], channels)
    expected = backbone.net((images - backbone.mean) / backbone.std)
    torch.testing.assert_close(backbone.pool(features), expected)
    assert expected.shape == (2, backbone.width)


@pytest.mark.parametrize(
    ("spec", "size"), [*((spec, 64) for spec in FAMILIES), (PVT, 32), (PVT, 100), (SWIN, 512)]
)
def test_mvgfdr_trains_on_every_family_and_at_other_sizes(spec, size):
    model = MVGFDR(context(2, spec, size), nodes=8, reconstructor_width=8)
    output = model(batch(2, size=size))
    (output.logits.sum() + output.losses["reconstruction"]).backward()
    assert all(p.grad.isfinite().all() for p in model.backbone.parameters())


def test_a_network_without_four_stages_serves_whole_but_not_staged():
    spec = BackboneSpec("test_efficientnet", "random")
    backbone = build_backbone(spec, 64)
    assert backbone(torch.rand(1, 3, 64, 64)).shape == (1, backbone.width)
    with pytest.raises(ConfigError, match="cannot be run as 4 stages"):
        build_staged_backbone(spec, 64)


def test_a_network_that_cannot_take_the_picture_is_refused_when_it_is_built():
    with pytest.raises(ConfigError, match="cannot take an RGB picture of 64 px"):
        build_backbone(replace(RESNET, options={"in_chans": 1}), 64)


@pytest.mark.parametrize(("name", "count"), [("pvt_medium", 44_208_104), ("pvt_large", 61_369_320)])
def test_pvt_has_the_authors_parameters(name, count):
    with torch.device("meta"):
        net = build_backbone(BackboneSpec(name, "random"), 224)
    assert sum(p.numel() for p in net.parameters()) + 512 * 1000 + 1000 == count
    shapes = {key: tuple(value.shape) for key, value in net.state_dict().items()}
    assert shapes["pos_embed4"] == (1, 50, 512)
    assert shapes["patch_embed1.proj.weight"] == (64, 3, 4, 4)
    assert shapes["block1.0.attn.sr.weight"] == (64, 64, 8, 8)
    assert shapes["block3.17.attn.kv.weight"] == (640, 320)
    assert shapes["block2.0.mlp.fc1.weight"] == (1024, 128)


def test_pvts_attention_equals_each_head_written_out():
    torch.manual_seed(0)
    attention, tokens = pvt.SpatialReductionAttention(6, 2, 2), torch.randn(1, 24, 6)
    coarse = attention.norm(attention.sr(tokens.mT.reshape(1, 6, 4, 6)).flatten(2).mT)[0]
    q, kv = attention.q(tokens[0]), attention.kv(coarse)
    heads = [
        (q[:, h : h + 3] @ kv[:, h : h + 3].T / 3**0.5).softmax(dim=1) @ kv[:, 6 + h : 9 + h]
        for h in (0, 3)
    ]
    torch.testing.assert_close(
        attention(tokens, (4, 6))[0], attention.proj(torch.cat(heads, dim=1))
    )


def test_pvt_resizes_the_grid_of_positions_and_keeps_the_class_row():
    net = build_backbone(PVT, 96)
    grid = net.pos_embed4[0, 1:].T.reshape(1, 24, 7, 7)
    resized = functional.interpolate(grid, (3, 3), mode="bilinear").flatten(2)[0].T
    torch.testing.assert_close(
        net._positions(3, (3, 3))[0], torch.cat([net.pos_embed4[0, :1], resized])
    )


def test_pvt_fetches_and_loads_a_checkpoint_in_the_authors_form(tmp_path, monkeypatch):
    source = build_backbone(PVT, 64).eval()
    head = {"head.weight": torch.zeros(1000, 24), "head.bias": torch.zeros(1000)}
    tensors = {name: p.detach() for name, p in source.named_parameters()}
    torch.save({"model": {**tensors, **head}}, tmp_path / "pvt_medium.pth")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(pvt, "WEIGHTS_URL", tmp_path.as_uri() + "/{name}.pth")
    images = torch.rand(1, 3, 64, 64)
    loaded = build_backbone(replace(PVT, weights="pretrained"), 64).eval()
    assert isinstance(loaded, StagedBackbone)
    assert torch.equal(loaded(images), source(images))
    with pytest.raises(ConfigError, match=r"cannot be fetched.*backbone\.weights"):
        build_backbone(replace(PVT, name="pvt_large", weights="pretrained"), 64)


@pytest.mark.parametrize("spec", [RESNET, SWIN], ids=lambda spec: spec.name)
def test_a_timm_network_loads_a_file_that_still_has_its_imagenet_head(tmp_path, spec):
    source = timm.create_model(spec.name, **spec.options).eval()
    save_file(source.state_dict(), tmp_path / "w.safetensors")
    loaded = build_backbone(replace(spec, weights=str(tmp_path / "w.safetensors")), 224).eval()
    images = torch.rand(1, 3, 224, 224)
    expected = source.forward_head(
        source.forward_features(loaded.normalise(images)), pre_logits=True
    )
    torch.testing.assert_close(loaded(images), expected)


@pytest.mark.parametrize("spec", [RESNET, PVT], ids=lambda spec: spec.name)
@pytest.mark.parametrize(
    ("content", "message"),
    [({"other.weight": torch.zeros(1)}, "does not fit"), (pathlib.PurePath(), "plain tensors")],
)
def test_wrong_weights_are_refused_and_objects_are_not_unpickled(tmp_path, spec, content, message):
    torch.save(content, tmp_path / "w.pth")
    with pytest.raises(ConfigError, match=f"w.pth .*{message}"):
        build_backbone(replace(spec, weights=str(tmp_path / "w.pth")), 64)


@pytest.mark.parametrize(
    ("name", "nearest"), [("resnett18", "resnet18"), ("resnet18.a1_in1", "resnet18.a1_in1k")]
)
def test_a_misspelt_network_gets_a_suggestion(name, nearest):
    with pytest.raises(ConfigError, match=f"Did you mean '{nearest}'"):
        build_backbone(BackboneSpec(name, "random"), 64)
