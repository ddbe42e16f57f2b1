import copy
import pickle

import numpy as np
import pytest
import torch
from torch.nn import functional

import fundusgraph
from fundusgraph.api import networks
from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.data.lesion_masks import pooled
from fundusgraph.data.preparation import prepare
from fundusgraph.grading.trained import open_models
from fundusgraph.segmentation.image import load_image
from fundusgraph.study.recipe import Preparation
from tests.helpers import TINY_BACKBONE, drawn_eye

TINY = {
    "mvgfdr": {"nodes": 8, "reconstructor_width": 8},
    "paragraph": {"width": 8, "heads": 2, "layers": 1},
    "eyegraph": {"width": 8, "heads": 2, "layers": 1},
}


def tiny(name, **more):
    torch.manual_seed(0)
    return fundusgraph.create_model(name, backbone=TINY_BACKBONE, size=32, **TINY[name], **more)


@pytest.fixture(autouse=True)
def _tiny_segmenters(graph_model, monkeypatch):
    monkeypatch.setattr(
        networks, "ready_segmenters", lambda: open_models(graph_model)[0].segmenters
    )


@pytest.mark.parametrize("name", TINY)
def test_an_ordinary_loop_fits_a_few_eyes(name):
    model = tiny(name, num_classes=3)
    views = model.model.context.views
    images = model.transform([[drawn_eye(3 * eye, 64)] * views for eye in range(3)])
    labels, optimiser = torch.arange(3), torch.optim.Adam(model.parameters(), 0.02)
    findings = None if name == "mvgfdr" else model.find(images)
    losses = []
    for _ in range(8):
        losses.append(functional.cross_entropy(model(images, findings=findings), labels))
        assert (model.auxiliary_loss > 0) == (name == "mvgfdr")
        optimiser.zero_grad()
        (losses[-1] + model.auxiliary_loss).backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 2
    assert all(key.startswith("model.") for key in model.state_dict())

    # A copy is taken in the middle of training, as for the best epoch.
    twins = copy.deepcopy(model).eval(), pickle.loads(pickle.dumps(model)).eval()
    expected = model.eval()(images, findings=findings)
    assert all(torch.allclose(twin(images), expected, atol=1e-5) for twin in twins)
    assert model.auxiliary_loss == 0


def test_training_without_the_reconstruction_is_pointed_out():
    model, images = tiny("mvgfdr"), torch.rand(2, 2, 3, 32, 32)
    model(images)
    with pytest.warns(UserWarning, match="auxiliary_loss"):
        model(images)
    model.auxiliary_loss.backward()
    assert any(weight.grad.any() for weight in model.model.reconstructions.parameters())


@pytest.mark.parametrize("name", ["mvgfdr", "eyegraph"])
def test_an_absent_view_is_not_looked_at(name):
    model = tiny(name).eval()
    images = model.transform([[drawn_eye(3, 64), drawn_eye(4, 64)]])
    alone = model(images[:, :1])
    assert torch.allclose(model(images, torch.tensor([[True, False]])), alone, atol=1e-5)
    assert not torch.allclose(model(images), alone, atol=1e-5)
    assert torch.allclose(model((images * 255).round().byte()), model(images), atol=1e-5)


def test_wrong_tensors_and_arguments_are_explained():
    model, images = tiny("mvgfdr"), torch.rand(2, 2, 3, 32, 32)
    for arguments, message in (
        ([(images - 0.45) / 0.22], "from 0 to 1"),
        ([images * 255], "from 0 to 1"),
        ([images * torch.nan], "from 0 to 1"),
        ([images[0]], r"takes \(eyes, 2, 3, side, side\)\."),
        ([images.movedim(2, 4)], "shape"),
        ([images[..., :20]], "square"),
        ([images, torch.ones(2)], "'present'"),
    ):
        with pytest.raises(DataError, match=message):
            model(*arguments)
    for name, arguments, message in (
        ("mvgfrd", {}, "Did you mean 'mvgfdr'"),
        ("mvgfdr", {"node": 8}, "Did you mean 'nodes'"),
        ("mvgfdr", {"views": 1, "backbone": TINY_BACKBONE}, "two or more views"),
        ("backbone", {"size": 0}, "size"),
        ("backbone", {"num_classes": 0}, "num_classes"),
    ):
        with pytest.raises(ConfigError, match=message):
            fundusgraph.create_model(name, **arguments)
    with pytest.warns(UserWarning, match="miss small lesions"):
        tiny("paragraph")(images[0])


def test_a_trained_network_gives_the_graders_probabilities(model, grader, photos):
    network = fundusgraph.load_network(str(model))
    views = [photos / "1_left_1.png", photos / "1_left_2.png"]
    images = network.transform(views)[None].requires_grad_()
    grades, logits = grader.grade([views]), network(images)
    calibrated = open_models(model)[0].calibration.apply(logits.softmax(1).detach().numpy())
    assert calibrated[0] == pytest.approx(grades[0].probabilities, abs=1e-4)
    np.testing.assert_allclose(network.embed(images).detach(), grades.embeddings, atol=1e-4)
    assert torch.autograd.grad(logits[0, 0], images)[0].any()


def test_a_trained_graph_finds_the_graders_lesions(graph_model, photos):
    network, path = fundusgraph.load_network(graph_model), photos / "2_left_1.png"
    (eye,) = (grader := fundusgraph.load(graph_model)).grade(path)
    lesions = network.find(network.transform([path])).lesions
    assert len(eye.findings[0].lesions) > 0
    np.testing.assert_allclose(lesions.position[0, 0], eye.findings[0].lesions["position"])

    # A model that takes lesion masks gets them too.
    (bundle,), seen = open_models(graph_model), []
    masked = networks.Network(network.model, bundle.recipe.preparation, bundle.segmenters, 32)
    masked.model.register_forward_pre_hook(lambda _, batch: seen.append(batch[0].masks))
    masked.eval()(masked.transform([path]))
    lesions = grader._grader.reader.predictor.find(load_image(path, crop=True)).lesions
    assert (seen[0][0, 0, 0].numpy() == pooled(lesions.any(axis=0), 32)).all()


@pytest.mark.parametrize("lighting", ["enhance", "normalise"])
def test_a_network_corrects_the_lighting_as_its_training_did(lighting, photos):
    preparation, seen = Preparation(32, **{lighting: True}), []
    network = networks.Network(tiny("mvgfdr").model, preparation).eval()
    network.model.register_forward_pre_hook(lambda _, batch: seen.append(batch[0].images))
    network(network.transform([[path := photos / "1_left_1.png"]]))
    expected = prepare(str(path), preparation).pixels
    np.testing.assert_allclose(seen[0][0, 0].permute(1, 2, 0) * 255, expected, atol=1e-3)
