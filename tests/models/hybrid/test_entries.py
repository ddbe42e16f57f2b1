"""What holds for each of the seven shipped entries, at its tiny size."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load, save
from torch import nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.baselines.hybrid.inputs import run_per_view
from fundusgraph.models.views import PresentViews
from fundusgraph.study.recipe import BackboneSpec
from tests.networks import batch, method

PLAIN = ["mvcinn", "lfmvdr", "mvtsm", "smvdr"]
WITH_LESIONS = ["lfmvdr_lesions", "mvtsm_lesions", "smvdr_lesions"]
ONE_OF_EACH = ["mvcinn", *WITH_LESIONS]


def masked(eyes=3, views=2, size=64, seed=0):
    masks = batch(eyes, views, size, seed + 100).images[:, :, :1].round()
    return replace(batch(eyes, views, size, seed), masks=masks)


def shaken(name, views=2, size=64):
    """The first weights are so small that a fault would hide below the tolerance."""
    model = method(name, views, size)[2]
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
    return model.eval()


@pytest.mark.parametrize(("views", "size"), [(2, 32), (3, 96), (4, 64)])
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_an_eye_is_graded_from_all_its_views_and_from_nothing_else(name, views, size):
    model, eyes = shaken(name, views, size), masked(3, views, size)
    eyes.present[0, 0] = eyes.present[2, -1] = False
    with torch.no_grad():
        together = model(eyes).logits
        alone = torch.cat([model(eyes[i : i + 1]).logits for i in range(3)])
        torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)
        for view in range(views):
            eye = masked(3, views, size)[1:2]
            eye.images[:, view] = 0
            assert not torch.allclose(model(eye).logits, together[1:2], atol=1e-4)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_absent_views_are_never_read_in_training(name):
    model, eyes = shaken(name, 4).train(), masked(3, 4)
    eyes.present[0, 1] = eyes.present[:, 3] = eyes.present[2] = False
    torch.manual_seed(0)
    expected = model(eyes).logits
    eyes.images[~eyes.present] = eyes.masks[~eyes.present] = torch.nan
    torch.manual_seed(0)
    output = model(eyes)
    torch.testing.assert_close(output.logits, expected)
    sum(output.losses.values(), output.logits.sum()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_further_views_that_are_all_absent_change_nothing(name):
    model, eyes = shaken(name), masked(2, 4)
    eyes.present[:, 2:] = False
    first = {key: getattr(eyes, key)[:, :2] for key in ("images", "present", "masks")}
    with torch.no_grad():
        expected = model(replace(eyes, **first)).probabilities
        torch.testing.assert_close(model(eyes).probabilities, expected)


@pytest.mark.parametrize("name", PLAIN + WITH_LESIONS)
def test_the_mask_matters_only_with_lesions(name):
    model, eyes = shaken(name), masked()
    with torch.no_grad():
        one, other = (model(replace(eyes, masks=m)).logits for m in (eyes.masks, 1 - eyes.masks))
    assert torch.equal(one, other) == (name in PLAIN)
    assert method(name)[0].get("lesion_masks", False) == (name in WITH_LESIONS)


@pytest.mark.parametrize(("name", "neutral"), [("lfmvdr", 0.0), ("smvdr", 1.0)])
def test_without_lesions_the_mask_is_a_constant(name, neutral):
    eyes = replace(batch(), masks=torch.full((3, 2, 1, 64, 64), neutral))
    with torch.no_grad():
        assert torch.equal(shaken(name)(batch()).logits, shaken(f"{name}_lesions")(eyes).logits)


@pytest.mark.parametrize("name", WITH_LESIONS)
def test_lesions_need_masks(name):
    with pytest.raises(ConfigError, match="lesion_masks: true"):
        shaken(name)(batch())


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_weight_learns_in_bfloat16(name):
    model, eyes = shaken(name).train().to(memory_format=torch.channels_last), masked(6)
    eyes.present[0, 0] = False
    with torch.autocast("cpu", torch.bfloat16):
        output = model(eyes)
    loss = nn.functional.cross_entropy(output.logits.float(), eyes.labels)
    sum(output.losses.values(), loss).backward()
    assert [key for key, p in model.named_parameters() if p.grad is None] == []
    assert all(p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_stored_weights_restore_the_model(name):
    model, rebuilt = shaken(name), method(name)[2].eval()
    rebuilt.load_state_dict(load(save(model.state_dict())))
    with torch.no_grad():
        assert torch.equal(rebuilt(masked()).logits, model(masked()).logits)


@pytest.mark.parametrize("name", PLAIN)
def test_the_size_must_be_a_multiple_of_32(name):
    with pytest.raises(ConfigError, match=r"48 px.*multiple of 32"):
        method(name, size=48)


@pytest.mark.parametrize(
    ("name", "backbone", "message"),
    [
        ("mvcinn", BackboneSpec("resnet18", "random"), "backbone.name to 'conformer_base'"),
        ("mvcinn", BackboneSpec("conformer_base", "random", {"wide": 1}), "are depths, stem_"),
        ("lfmvdr", BackboneSpec("conformer_base", "random", {"channels": 8}), "multiple of 16"),
        ("smvdr", BackboneSpec("conformer_base", "random"), "backbone.name to 'smvdr'"),
        ("smvdr", BackboneSpec("smvdr", "random", {"width": 16}), "heads must divide width"),
        ("smvdr", BackboneSpec("smvdr", "pretrained", {"width": 9}), "from scratch"),
        ("mvtsm", BackboneSpec("conformer_base", "random"), "unknown network"),
    ],
)
def test_an_unusable_backbone_is_refused(name, backbone, message):
    model = method(name)[2]
    with pytest.raises(ConfigError, match=message):
        type(model)(replace(model.context, backbone=backbone))


def test_each_photograph_meets_its_own_views_network():
    present = torch.tensor([[True, False, True], [False, False, True], [True, False, False]])
    networks = [lambda x: x + 10, None, lambda x: x + 30]
    (result,) = run_per_view(networks, PresentViews(present), torch.arange(4))
    assert result.tolist() == [10, 31, 32, 13]
