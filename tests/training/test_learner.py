import math

import pytest
import torch

from fundusgraph.core.errors import TrainingError
from fundusgraph.models.baselines.view_concat import ViewConcat
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.learner import GraderLearner
from fundusgraph.training.optimisation import build_optimiser, learning_rate
from tests.networks import PVT, batch, context, mvgfdr

CPU = Hardware(torch.device("cpu"), torch.float32)


def learner(fits=None, **recipe):
    """Without batch statistics or random draws, so that cutting a batch changes nothing."""
    steady = type(PVT)(PVT.name, "random", {**PVT.options, "drop_path_rate": 0})
    model = mvgfdr(backbone=steady, reconstructor="gcr", eta=1.0)

    def run_out(_, __, output):
        if fits is not None and len(output.logits) > fits:
            raise torch.OutOfMemoryError

    model.register_forward_hook(run_out)
    return GraderLearner(model, Recipe(batch_size=7, **recipe), CPU)


def gradients(learner):
    values = learner.step(batch(7), rate=0.0)
    return values, [parameter.grad for parameter in learner.model.parameters()]


def test_accumulated_gradients_equal_those_of_the_whole_batch():
    whole, cut = gradients(learner()), gradients(learner(micro_batch_size=3))
    # This statistic guesses an eye from the others that pass through the network with it.
    del whole[0]["constant_reconstruction"], cut[0]["constant_reconstruction"]
    assert cut[0] == pytest.approx(whole[0], rel=1e-5)
    torch.testing.assert_close(cut[1], whole[1], rtol=1e-3, atol=1e-5)


def test_a_batch_that_does_not_fit_splits_itself(capsys):
    cramped = learner(fits=2)
    torch.testing.assert_close(gradients(cramped)[1], gradients(learner())[1], rtol=1e-3, atol=1e-5)
    assert cramped.batcher.size == 2
    assert "2 eyes at a time" in capsys.readouterr().err


def test_an_eye_that_does_not_fit_names_the_setting():
    with pytest.raises(TrainingError, match=r"preparation\.size"):
        gradients(learner(fits=0))


def test_batch_normalisation_of_a_single_value_names_the_settings():
    subject = GraderLearner(ViewConcat(context(views=1, size=32)), Recipe(micro_batch_size=1), CPU)
    with pytest.raises(TrainingError, match="micro_batch_size"):
        subject.step(batch(views=1, size=32), 1e-3)


def test_a_loss_that_is_not_finite_leaves_the_weights_alone():
    subject, eyes = learner(), batch(7)
    eyes.images[0] = math.nan
    assert math.isnan(subject.step(eyes, 1.0)["loss"])
    assert all(parameter.isfinite().all() for parameter in subject.model.parameters())


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_gives_nearly_the_same_loss(precision):
    def loss(dtype):
        return GraderLearner(mvgfdr(), Recipe(), Hardware(CPU.device, dtype)).step(batch(), 1e-3)[
            "loss"
        ]

    assert loss(precision) == pytest.approx(loss(torch.float32), rel=0.03)


def test_the_fused_channels_last_update_is_adamws():
    subject = GraderLearner(mvgfdr(), Recipe(weight_decay=0.1), CPU)
    weight = subject.model.backbone.net.layer1[0].conv1.weight
    before = weight.detach().clone()
    subject.step(batch(), rate=0.01)
    assert weight.is_contiguous(memory_format=torch.channels_last)
    expected = before * (1 - 0.01 * 0.1) - 0.01 * weight.grad / (weight.grad.abs() + 1e-8)
    torch.testing.assert_close(weight.detach(), expected)


def test_only_weight_matrices_decay():
    model = mvgfdr()
    decayed = {id(p) for p in build_optimiser(model, Recipe()).param_groups[0]["params"]}
    names = {name.rpartition(".")[2] for name, p in model.named_parameters() if id(p) in decayed}
    assert names == {"weight"}


def test_the_rate_rises_in_a_line_and_falls_as_a_cosine():
    rates = [learning_rate(Recipe(learning_rate=3, warmup=0.25), step, 8) for step in range(8)]
    assert rates == pytest.approx([1, 2, 3, 2.799, 2.25, 1.5, 0.75, 0.201], abs=1e-3)


def test_the_rate_falls_to_the_final_one():
    recipe = Recipe(learning_rate=1.0, warmup=0, final_learning_rate=0.2)
    assert [learning_rate(recipe, step, 2) for step in range(3)] == pytest.approx([1, 0.6, 0.2])


def test_gradients_are_clipped_and_the_backbone_has_its_rate_factor():
    subject = learner(clip_norm=1e-3, backbone_rate_factor=0.0)
    before = {name: value.clone() for name, value in subject.model.named_parameters()}
    subject.step(batch(7), 0.1)
    norm = torch.nn.utils.get_total_norm([p.grad for p in subject.model.parameters()])
    assert norm == pytest.approx(1e-3, rel=1e-3)
    moved = {
        name for name, p in subject.model.named_parameters() if not torch.equal(p, before[name])
    }
    assert moved
    assert not any(name.startswith("backbone.") for name in moved)
