import math
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.baselines.mvcinn import LFMVDR, MVCINN
from fundusgraph.models.baselines.mvcinn.conformer import split_kernel
from fundusgraph.models.baselines.mvcinn.layers import HeterogeneousConv, NonLocal, tile
from fundusgraph.models.views import PresentViews
from fundusgraph.study.recipe import BackboneSpec
from tests.networks import batch, context, method

NARROW = {"stem_width": 8, "channels": 16, "width": 8}


def conformer_shapes(stem_width=64, channels=384, width=576):
    """The names and shapes of the tensors in the ImageNet checkpoint of Conformer's authors."""
    shapes = {"cls_token": (1, 1, width)}

    def layer(name, *shape, bias=True):
        shapes[f"{name}.weight"] = shape
        shapes.update({f"{name}.bias": shape[:1]} if bias else {})

    def batch_norm(name, size):
        layer(name, size)
        shapes.update({f"{name}.running_mean": (size,), f"{name}.running_var": (size,)})
        shapes[f"{name}.num_batches_tracked"] = ()

    def bottleneck(name, inputs, outputs, projected):
        inner = outputs // 4
        convs = [(inner, inputs, 1, 1), (inner, inner, 3, 3), (outputs, inner, 1, 1)]
        for number, shape in enumerate(convs, 1):
            layer(f"{name}.conv{number}", *shape, bias=False)
            batch_norm(f"{name}.bn{number}", shape[0])
        if projected:
            layer(f"{name}.residual_conv", outputs, inputs, 1, 1, bias=False)
            batch_norm(f"{name}.residual_bn", outputs)

    def transformer(name):
        layer(f"{name}.norm1", width)
        layer(f"{name}.attn.qkv", 3 * width, width)
        layer(f"{name}.attn.proj", width, width)
        layer(f"{name}.norm2", width)
        layer(f"{name}.mlp.fc1", 4 * width, width)
        layer(f"{name}.mlp.fc2", width, 4 * width)

    layer("conv1", stem_width, 3, 7, 7, bias=False)
    batch_norm("bn1", stem_width)
    layer("trans_patch_conv", width, stem_width, 4, 4)
    bottleneck("conv_1", stem_width, channels, True)
    transformer("trans_1")
    for number in range(2, 13):
        name, outputs = f"conv_trans_{number}", channels * 2 ** ((number - 1) // 4)
        widens = number in (5, 9)
        bottleneck(f"{name}.cnn_block", outputs // 2 if widens else outputs, outputs, widens)
        bottleneck(f"{name}.fusion_block", outputs, outputs, number == 12)
        layer(f"{name}.squeeze_block.conv_project", width, outputs // 4, 1, 1)
        layer(f"{name}.squeeze_block.ln", width)
        layer(f"{name}.expand_block.conv_project", outputs // 4, width, 1, 1)
        batch_norm(f"{name}.expand_block.bn", outputs // 4)
        transformer(f"{name}.trans_block")
    layer("trans_norm", width)
    layer("trans_cls_head", 1000, width)
    layer("conv_cls_head", 1000, 4 * channels)
    return shapes


@pytest.fixture
def checkpoint():
    torch.manual_seed(0)
    shapes = conformer_shapes(**NARROW)
    return {key: torch.rand(shape) if shape else torch.tensor(7) for key, shape in shapes.items()}


def started_from(kind, weights):
    backbone = BackboneSpec("conformer_base", str(weights), {**NARROW, "heads": 2})
    return kind(context(backbone=backbone))


def test_the_full_size_is_conformer_b_up_to_its_eighth_block():
    shapes = conformer_shapes()
    learnt = [s for key, s in shapes.items() if key.endswith(("weight", "bias", "token"))]
    assert round(sum(map(math.prod, learnt)) / 1e6, 1) == 83.3  # As its authors state.
    with torch.device("meta"):
        model = method("mvcinn", 4, 224, tiny=False)[2]
    built = {key: tuple(tensor.shape) for key, tensor in model.backbone.state_dict().items()}
    assert built.items() - shapes.items() == {("mean", (3, 1, 1)), ("std", (3, 1, 1))}
    left_over = {key.partition(".")[0] for key in shapes.keys() - built.keys()}
    assert left_over == {f"conv_trans_{n}" for n in range(9, 13)} | {
        "conv_cls_head",
        "trans_cls_head",
    }
    assert (model.map_head.in_features, model.token_head.in_features) == (1536, 4 * 576)


def test_the_authors_checkpoint_fills_the_trunk(checkpoint, tmp_path):
    torch.save({"model": checkpoint}, tmp_path / "conformer.pth")
    state = started_from(MVCINN, tmp_path / "conformer.pth").backbone.state_dict()
    assert {k for k in state if k not in checkpoint or not state[k].equal(checkpoint[k])} == {
        "mean",
        "std",
    }


def test_lfmvdr_adapts_the_checkpoint(checkpoint, tmp_path):
    torch.save(checkpoint, tmp_path / "conformer.pth")
    trunk = started_from(LFMVDR, tmp_path / "conformer.pth").backbone
    assert trunk.conv1.weight[:, :3].equal(checkpoint["conv1.weight"])
    assert not trunk.conv1.weight[:, 3:].any()
    dense = checkpoint["conv_trans_8.fusion_block.conv2.weight"]
    assert trunk.conv_trans_8.fusion_block.conv2.grouped.weight[2:4].equal(dense[2:4, 2:4])


@pytest.mark.parametrize("kind", [MVCINN, LFMVDR])
@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.pop("conv1.weight"),
        lambda state: state.pop("conv_trans_8.cnn_block.conv2.weight"),
        lambda state: state.update({"conv_1.conv2.weight": torch.ones(3)}),
        lambda state: state.update({"pos_embed": torch.ones(1)}),
    ],
)
def test_another_networks_checkpoint_is_refused(kind, damage, checkpoint, tmp_path):
    damage(checkpoint)
    torch.save(checkpoint, tmp_path / "other.pth")
    with pytest.raises(ConfigError, match="does not fit the backbone 'conformer_base'"):
        started_from(kind, tmp_path / "other.pth")


def test_pretrained_says_where_the_weights_are():
    with pytest.raises(ConfigError, match="pengzhiliang/Conformer"):
        started_from(MVCINN, "pretrained")


def test_a_split_kernel_answers_a_flat_map_as_the_dense_one_does():
    torch.manual_seed(0)
    dense, flat = torch.randn(8, 8, 3, 3), torch.randn(1, 8, 1, 1).expand(1, 8, 3, 3)
    layer = HeterogeneousConv(8, 1)
    layer.grouped.weight.data, layer.pointwise.weight.data = split_kernel(dense)
    torch.testing.assert_close(layer(flat)[..., 1, 1], functional.conv2d(flat, dense)[..., 0, 0])


def test_a_coupled_block_adds_the_maps_after_its_transformer():
    block = method("mvcinn")[2].view_blocks[0].eval()
    maps, tokens = torch.randn(2, 32, 8, 8), torch.randn(2, 5, 16)
    new_maps, new_tokens = block(maps, tokens)

    first, inner = block.cnn_block(maps)
    mixed, down, up = block.trans_block(tokens), block.squeeze_block, block.expand_block
    cells = functional.avg_pool2d(down.conv_project(inner), 2).flatten(2).mT
    torch.testing.assert_close(new_tokens[:, 0], 2 * mixed[:, 0])
    torch.testing.assert_close(new_tokens[:, 1:], mixed[:, 1:] + functional.gelu(down.ln(cells)))
    coarse = up.bn(up.conv_project(mixed[:, 1:].mT.unflatten(2, (2, 2)))).relu()
    fine = coarse.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
    torch.testing.assert_close(new_maps, block.fusion_block(first, fine)[0])
    assert new_maps.shape == (2, 64, 2, 2)


def test_four_views_tile_a_square_and_others_a_row():
    maps = torch.arange(8).view(1, 4, 1, 1, 2)
    assert tile(maps)[0, 0].tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert tile(maps[:, :3])[0, 0].tolist() == [[0, 1, 2, 3, 4, 5]]


@pytest.mark.parametrize("present", [[True] * 4, [True, False, False, False]])
def test_the_non_local_block_is_attention_over_the_views_that_are_present(present):
    torch.manual_seed(0)
    block, maps = NonLocal(8).eval(), torch.randn(1, sum(present), 8, 3, 3)
    result = block(maps[0], PresentViews(torch.tensor([present])))

    x = tile(maps)
    phi, g = (
        functional.max_pool2d(conv(x), 2, ceil_mode=True).flatten(2)
        for conv in (block.phi, block.g)
    )
    read = g @ (block.theta(x).flatten(2).mT @ phi).softmax(dim=2).mT
    expected = x + block.norm(block.out(read.unflatten(2, x.shape[2:])))
    torch.testing.assert_close(tile(result[None]), expected)


def test_lfmvdr_sees_the_colours_of_the_lesions():
    eyes = replace(batch(1), masks=torch.zeros(1, 2, 1, 64, 64))
    eyes.masks[0, 1, 0, 5, 9] = 1
    inputs = method("lfmvdr_lesions")[2].inputs(eyes)
    assert inputs[:, :, :3].equal(eyes.images)
    assert inputs[0, 1, 3:, 5, 9].equal(eyes.images[0, 1, :, 5, 9])
    assert inputs[:, :, 3:].count_nonzero() == 3
