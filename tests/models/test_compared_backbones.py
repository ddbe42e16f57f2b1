from argparse import Namespace
from dataclasses import replace

import huggingface_hub
import pytest
import timm
import torch
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import build_backbone, build_staged_backbone, se_inception, vim
from fundusgraph.models.backbones.availability import weights_status
from fundusgraph.study.recipe import BackboneSpec
from tests.networks import method

VIM = BackboneSpec("vim_small", "random", {"width": 16, "depth": 2, "state": 4})
RETFOUND = BackboneSpec("retfound", "random", {"embed_dim": 16, "depth": 2, "num_heads": 2})
INCEPTION = BackboneSpec("se_bn_inception", "random", {"narrowing": 16})


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def imagenet_parameters(backbone):
    return sum(p.numel() for p in backbone.parameters()) + 1000 * (backbone.width + 1)


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("inception_resnet_v2", 55.84),
        ("mobilenet_v2", 3.50),
        ("resnet50", 25.56),
        ("resnext50", 25.03),
        ("convnext_b", 88.59),
        ("swin_b", 87.77),
        ("swin_l", 196.53),
        ("vit_l", 304.33),
        ("densenet121", 7.98),
        ("efficientnet_b7", 66.35),
        ("pvt_m", 44.21),
        ("pvt_l", 61.37),
        ("retfound", 304.33),
        ("green", 27.56),
        ("qagcn", 86.57),
        ("mv_hfmd", 36.43),
    ],
)
def test_each_entry_builds_the_published_network(name, millions):
    with torch.device("meta"):
        _, _, model = method(name, size=224, tiny=False)
    assert round(imagenet_parameters(model.backbone) / 1e6, 2) == millions


def test_vim_has_the_authors_parameters():
    with torch.device("meta"):
        net = method("vim", size=224, tiny=False)[2].backbone
    assert imagenet_parameters(net) == 25_796_584


def test_vims_mixer_equals_both_directions_written_out():
    mixer, tokens = vim.BidirectionalMamba(4, state=3), torch.randn(6, 4)
    p = {name: value.detach().normal_(std=0.5) for name, value in mixer.named_parameters()}

    def one_way(u, way):
        padded, state, outputs = torch.cat([torch.zeros(3, 8), u]), torch.zeros(8, 3), []
        for t in range(len(u)):
            x = (padded[t : t + 4].T * p[f"conv1d{way}.weight"][:, 0]).sum(dim=1)
            x = functional.silu(x + p[f"conv1d{way}.bias"])
            step, b, c = (p[f"x_proj{way}.weight"] @ x).split([1, 3, 3])
            delta = functional.softplus(p[f"dt_proj{way}.weight"] @ step + p[f"dt_proj{way}.bias"])
            state = (-delta[:, None] * p[f"A{way}_log"].exp()).exp() * state + (delta * x).outer(b)
            outputs.append(state @ c + p[f"D{way}"] * x)
        return torch.stack(outputs)

    u, z = (tokens @ p["in_proj.weight"].T).chunk(2, dim=1)
    mean = (one_way(u, "") + one_way(u.flip(0), "_b").flip(0)) / 2
    expected = (mean * functional.silu(z)) @ p["out_proj.weight"].T
    torch.testing.assert_close(mixer(tokens[None])[0], expected)


@pytest.mark.parametrize("size", [224, 48])
def test_vim_grades_by_the_class_token_and_its_own_position_at_any_size(size):
    net = build_backbone(replace(VIM, options={"width": 16, "depth": 0}), size)
    expected = net.norm_f(net.cls_token[0] + net.pos_embed[:, 98])
    torch.testing.assert_close(net(torch.rand(1, 3, size, size)), expected)
    assert torch.equal(net._positions([14, 14]), net.pos_embed)


def vim_checkpoint():
    shapes = {"cls_token": (1, 1, 16), "pos_embed": (1, 197, 16), "norm_f.weight": (16,)}
    shapes |= {"patch_embed.proj.weight": (16, 3, 16, 16), "patch_embed.proj.bias": (16,)}
    shapes |= {"head.weight": (1000, 16), "head.bias": (1000,)}
    layer = {"norm.weight": (16,)}
    layer |= {"mixer.in_proj.weight": (64, 16), "mixer.out_proj.weight": (16, 32)}
    for way in ("", "_b"):
        layer |= {f"mixer.A{way}_log": (32, 4), f"mixer.D{way}": (32,)}
        layer |= {f"mixer.conv1d{way}.weight": (32, 1, 4), f"mixer.conv1d{way}.bias": (32,)}
        layer |= {f"mixer.dt_proj{way}.weight": (32, 1), f"mixer.dt_proj{way}.bias": (32,)}
        layer |= {f"mixer.x_proj{way}.weight": (9, 32)}
    shapes |= {f"layers.{n}.{key}": shape for n in (0, 1) for key, shape in layer.items()}
    return {key: torch.randn(shape) for key, shape in shapes.items()}


def retfound_checkpoint():
    encoder = timm.create_model("vit_large_patch16_224", num_classes=0, **RETFOUND.options)
    extra = ["mask_token", "decoder_pos_embed", "decoder_embed.weight", "decoder_pred.bias"]
    state = {**encoder.state_dict(), **dict.fromkeys(extra, torch.zeros(1, 1, 8))}
    return {key: torch.randn_like(value) / 4 for key, value in state.items()}


def saved(state, folder):
    torch.save({"model": state, "epoch": 800, "args": Namespace(lr=0.1)}, folder / "w.pth")
    return str(folder / "w.pth")


def test_vim_fetches_and_loads_a_checkpoint_in_the_authors_form(tmp_path, monkeypatch):
    state = vim_checkpoint()
    hub = {("hustvl/Vim-small-midclstok", "vim_s_midclstok_80p5acc.pth"): saved(state, tmp_path)}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *place: hub[place])
    net = build_backbone(replace(VIM, weights="pretrained"), 64)
    assert all(torch.equal(value, state[key]) for key, value in net.named_parameters())
    hub.clear()
    with pytest.raises(ConfigError, match=r"cannot be fetched from hustvl.*backbone\.weights"):
        build_backbone(replace(VIM, weights="pretrained"), 64)


def test_retfound_loads_the_encoder_and_pools_its_patches(tmp_path):
    state, images = retfound_checkpoint(), torch.rand(1, 3, 224, 224)
    source = timm.create_model("vit_large_patch16_224", num_classes=0, **RETFOUND.options)
    source.load_state_dict(state, strict=False)
    source.norm = torch.nn.Identity()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    pooled = source.forward_features((images - mean) / std)[:, 1:].mean(dim=1)
    spec = replace(RETFOUND, weights=saved(state, tmp_path))
    torch.testing.assert_close(
        build_backbone(spec, 224)(images), functional.layer_norm(pooled, [16], eps=1e-6)
    )
    resized = build_backbone(spec, 64).net.pos_embed
    assert resized.shape == (1, 17, 16)
    assert torch.equal(resized[:, 0], state["pos_embed"][:, 0])


@pytest.mark.parametrize(
    ("spec", "checkpoint", "lacking", "extra"),
    [
        (VIM, vim_checkpoint, "layers.1.mixer.D_b", None),
        (VIM, vim_checkpoint, None, "layers.2.norm.weight"),
        (RETFOUND, retfound_checkpoint, "blocks.1.mlp.fc2.bias", None),
        (RETFOUND, retfound_checkpoint, None, "head.weight"),
        (RETFOUND, vim_checkpoint, None, None),
        (INCEPTION, vim_checkpoint, None, None),
    ],
)
def test_partial_and_foreign_weights_are_refused(tmp_path, spec, checkpoint, lacking, extra):
    state = {key: value for key, value in checkpoint().items() if key != lacking}
    state |= {extra: torch.ones(16)} if extra else {}
    with pytest.raises(ConfigError, match=f"w.pth does not fit.*{lacking or extra or ''}"):
        build_backbone(replace(spec, weights=saved(state, tmp_path)), 64)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (replace(RETFOUND, weights="pretrained"), "names no file.*fill in the form"),
        (replace(RETFOUND, weights="absent.pth"), "absent.pth does not exist.*fill in the form"),
        (replace(INCEPTION, weights="pretrained"), "only for Caffe"),
        (replace(INCEPTION, options={"narrowing": 3}), "narrowing: 1, 2"),
        (replace(VIM, options={"embed_dim": 8}), "options are width, depth"),
        (BackboneSpec("vim_smal"), "Did you mean 'vim_small'"),
    ],
)
def test_a_backbone_that_cannot_be_had_says_what_to_do(spec, message):
    with pytest.raises(ConfigError, match=message):
        build_backbone(spec, 64)


def test_a_backbone_without_stages_is_refused_where_stages_are_needed():
    with pytest.raises(ConfigError, match="cannot be run in stages"):
        build_staged_backbone(VIM, 64)


def test_se_bn_inception_has_the_published_widths_and_grids():
    with torch.device("meta"):
        net = method("se_bn_inception", size=224, tiny=False)[2].backbone
        maps, shapes = net.stem(torch.empty(2, 3, 224, 224)), []
        for module in net.inceptions:
            shapes.append((maps := module(maps)).shape[1:3])
    widths, sides = zip(*shapes, strict=True)
    assert widths == (256, 320, 576, 576, 576, 608, 608, 1056, 1024, 1024)
    assert sides == (28, 28, 14, 14, 14, 14, 14, 7, 7, 7)


def test_the_halving_pool_is_caffes_on_an_even_side_and_rounds_an_odd_one_up():
    maps, pool = torch.rand(1, 2, 8, 8), se_inception.halving_pool()
    assert torch.equal(pool(maps), functional.max_pool2d(maps, 3, stride=2, ceil_mode=True))
    assert pool(maps[..., :7, :7]).shape == (1, 2, 4, 4)


@pytest.fixture
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "source", "copy"),
    [
        ("pvt_large", "github.com/whai362", "hub/checkpoints/pvt_large.pth"),
        (
            "vim_small",
            "huggingface.co/hustvl",
            "models--hustvl--Vim-small-midclstok/snapshots/abc/vim_s_midclstok_80p5acc.pth",
        ),
        (
            "resnet50",
            "huggingface.co/timm/resnet50.a1_in1k",
            "models--timm--resnet50.a1_in1k/snapshots/abc/model.safetensors",
        ),
    ],
)
def test_weights_count_as_present_once_their_cache_has_them(caches, name, source, copy):
    present, sentence = weights_status(BackboneSpec(name))
    assert not present
    assert source in sentence
    reference = caches / copy.partition("/")[0] / "refs" / "main"
    for path in (reference, caches / copy):
        path.parent.mkdir(parents=True)
        path.write_text("abc")
    assert weights_status(BackboneSpec(name))[0]


def test_the_status_of_weights_that_are_never_fetched(tmp_path):
    file = tmp_path / "w.pth"
    for spec, cure in [
        (BackboneSpec("retfound"), "fill in the form"),
        (BackboneSpec("retfound", str(file)), "fill in the form"),
        (BackboneSpec("resnet50", str(file)), "w.pth does not exist"),
        (BackboneSpec("se_bn_inception"), "Caffe"),
        (BackboneSpec("mobilenetv2_035"), "timm has no weights"),
    ]:
        present, sentence = weights_status(spec)
        assert not present
        assert cure in sentence
    file.touch()
    assert weights_status(BackboneSpec("retfound", str(file))) == (True, f"They are in {file}.")
    assert weights_status(RETFOUND)[0]
