from dataclasses import replace

import numpy as np
import pytest
import torch
from timm.optim import param_groups_layer_decay
from torch import nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError, TrainingError
from fundusgraph.core.progress import Progress
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.models import GradingModel, Output
from fundusgraph.models.baselines.view_concat import ViewConcat
from fundusgraph.study.recipe import Augmentation, BackboneSpec, Recipe
from fundusgraph.training import loop
from fundusgraph.training.augmentation import Mixup
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.learner import GraderLearner
from fundusgraph.training.optimisation import (
    best_epoch,
    build_optimiser,
    flat_epochs,
    has_stalled,
    learning_rate,
)
from fundusgraph.training.stages import build_learner
from tests.networks import PVT, batch, batch_with, context
from tests.scenes import scene

VIT = BackboneSpec("vit_tiny_patch16_224", "random", {"depth": 4})
CPU = Hardware(torch.device("cpu"), torch.float32)
PLAIN = Augmentation(flip=False, rotation=0, zoom=0, brightness=0, saturation=0)


class Linear(GradingModel):
    """Grades by the views' mean colours."""

    def __init__(self):
        super().__init__(context())
        torch.manual_seed(0)
        self.head = nn.Linear(6, 5)

    def grade(self, batch):
        colours = batch.images.mean(dim=(3, 4)).flatten(1)
        return Output.from_logits(self.head(colours), colours)


class OwnLoss(Linear):
    own_loss = True

    def grade(self, batch):
        output = super().grade(batch)
        return replace(output, losses={"bias": self.head.bias.sum()})


def eyes_of(labels):
    count = len(labels)
    pixels = np.random.default_rng(0).integers(256, size=(2 * count, 2, 2, 3), dtype=np.uint8)
    ids = tuple(map(str, range(count)))
    return Eyes(ids, ids, np.array(labels), np.arange(2 * count).reshape(-1, 2), pixels)


def rates(steps, history=None, **recipe):
    recipe = Recipe(**{"learning_rate": 1.0, "warmup": 0, **recipe})
    return [learning_rate(recipe, step, steps, history) for step in range(steps)]


def scored(*values):
    return [{"loss": 1.0, "validation_qwk": value} for value in values]


def test_restarts_are_torchs():
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    # Three steps an epoch, so a first period of two epochs is six steps.
    theirs = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimiser, 6, 2, eta_min=0.1)
    for rate in rates(
        45, epochs=15, schedule="restarts", restart_epochs=2, final_learning_rate=0.1
    ):
        assert rate == pytest.approx(theirs.get_last_lr()[0])
        optimiser.step()
        theirs.step()


def test_the_rate_drops_after_each_milestone_down_to_the_final_one():
    found = rates(8, epochs=4, schedule="steps", milestones=(1, 2, 3), final_learning_rate=0.005)
    assert found == pytest.approx([1, 1, 0.1, 0.1, 0.01, 0.01, 0.005, 0.005])


def test_the_schedule_begins_when_the_frozen_epochs_end():
    found = rates(6, epochs=3, frozen_epochs=1, frozen_learning_rate=7.0, warmup=0.5)
    assert found == pytest.approx([7, 7, 1 / 3, 2 / 3, 1, 0.5])


def test_the_rate_drops_on_each_plateau():
    history = scored(0.1, 0.1, None, 0.0, 0.05, 0.2, 0.1, 0.1)
    assert flat_epochs(history, "qwk") == [0, 1, 2, 3, 4, 0, 1, 2]
    recipe = {"epochs": 1, "schedule": "plateau", "patience": 2, "rate_drop": 0.5}
    found = [rates(1, history[:epochs], **recipe)[0] for epochs in range(9)]
    assert found == [1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.25, 0.125]


def test_without_validation_the_training_loss_is_watched():
    history = [{"loss": loss} for loss in (3, 2, 2.5, 2)]
    assert [has_stalled(history[:n], Recipe(stop_after=2)) for n in range(5)] == [0, 0, 0, 0, 1]
    assert not has_stalled(history, Recipe())


def test_a_resumed_run_drops_its_rate_and_stops_as_an_unbroken_one(tmp_path, monkeypatch):
    recipe = Recipe(epochs=9, batch_size=3, optimiser="sgd", learning_rate=0.1, warmup=0, mixup=0.4)
    recipe = replace(recipe, schedule="plateau", patience=2, stop_after=3)
    eyes = eyes_of([0, 1, 2, 3, 4, 0])

    def fit(folder, *values):
        scores = iter(values)
        monkeypatch.setattr(GraderLearner, "validate", lambda *_: {"qwk": next(scores)})
        learner = build_learner(Linear(), recipe, CPU)
        history = loop.fit(learner, eyes, eyes, 0, Checkpoint(tmp_path / folder, ""), "run")
        rows = [(epoch["loss"], round(epoch["learning_rate"], 9)) for epoch in history]
        return rows, best_epoch(history, "qwk"), learner.model.head.weight.tolist()

    unbroken = fit("unbroken", 0.1, 0.5, 0.4, 0.3, 0.2)
    assert [rate for _, rate in unbroken[0]] == [0.1, 0.1, 0.1, 0.1, 0.01]
    assert unbroken[1] == 2
    with pytest.raises(StopIteration):
        fit("broken", 0.1, 0.5, 0.4)
    assert fit("broken", 0.3, 0.2) == unbroken
    assert fit("broken") == unbroken


def test_sgd_keeps_its_momentum():
    learner = build_learner(OwnLoss(), Recipe(optimiser="sgd", momentum=0.5), CPU)
    before = learner.model.head.bias.detach().clone()
    for _ in range(2):
        learner.step(batch(size=2), 0.1)
    torch.testing.assert_close(learner.model.head.bias, before - 0.1 * (1 + 1.5))


def test_a_models_own_loss_is_the_whole_loss():
    model = OwnLoss()
    loss = pytest.approx(model.head.bias.sum().item())
    assert build_learner(model, Recipe(), CPU).step(batch(), 0) == {"loss": loss, "bias_loss": loss}
    model = Linear()
    model.own_loss = True
    with pytest.raises(TrainingError, match="its output has no losses"):
        build_learner(model, Recipe(), CPU).step(batch(), 0)


@pytest.mark.parametrize("pool", ["avg", "token"])
def test_layer_decay_is_timms(pool):
    options = {"embed_dim": 8, "depth": 2, "num_heads": 1, "global_pool": pool}
    spec = BackboneSpec("vit_tiny_patch16_224", "random", options)
    model = ViewConcat(context(backbone=spec, size=32))
    groups = build_optimiser(model, Recipe(layer_decay=0.5, backbone_rate_factor=0.1)).param_groups
    ours = {p: group["rate_factor"] for group in groups for p in group["params"]}
    net = model.backbone.net
    assert [ours[p] for p in (model.head.weight, net.blocks[1].norm1.bias)] == [1, 0.05]

    in_backbone = set(net.parameters())
    net.reset_classifier(5)
    for group in param_groups_layer_decay(net, layer_decay=0.5):
        assert all(
            ours[p] == 0.1 * group["lr_scale"] for p in in_backbone.intersection(group["params"])
        )


@pytest.mark.parametrize(
    ("model", "recipe"),
    [
        (lambda: ViewConcat(context(backbone=PVT)), {"layer_decay": 0.5}),
        (Linear, {"layer_decay": 0.5}),
        (Linear, {"frozen_epochs": 1}),
        (lambda: ViewConcat(context(backbone=PVT)), {"frozen_stages": 1}),
        (lambda: ViewConcat(context(size=32, backbone=VIT)), {"frozen_stages": 1}),
        (OwnLoss, {"mixup": 0.2}),
        (OwnLoss, {"class_weights": "balanced"}),
    ],
)
def test_a_key_that_a_model_cannot_honour_is_refused(model, recipe):
    with pytest.raises(ConfigError, match=f"Set {next(iter(recipe))} to"):
        build_learner(model(), Recipe(**recipe), CPU)


def moved_in(learner, epoch):
    before = {name: value.clone() for name, value in learner.model.state_dict().items()}
    learner.start_epoch(eyes_of([0]), epoch, 0)
    learner.step(batch(size=32), 0.1)
    return {
        name
        for name, tensor in learner.model.state_dict().items()
        if not tensor.equal(before[name])
    }


@pytest.mark.parametrize(
    ("name", "stages", "frozen"),
    [
        ("resnet10t", 1, ("conv1.", "bn1.", "layer1.")),
        ("resnet10t", 2, ("conv1.", "bn1.", "layer1.", "layer2.")),
        ("convnext_atto", 2, ("stem.", "stages.0.", "stages.1.")),
    ],
)
@pytest.mark.parametrize("epochs", [0, 1])
def test_frozen_stages_never_move_and_all_later_layers_do(name, stages, frozen, epochs):
    model = ViewConcat(context(size=32, backbone=BackboneSpec(name, "random")))
    # A block's last scale starts at or near 0, which would leave its convolutions no gradient.
    for parameter in model.parameters():
        if parameter.ndim == 1:
            nn.init.uniform_(parameter, 0.5, 1)
    learner = build_learner(model, Recipe(frozen_stages=stages, frozen_epochs=epochs), CPU)
    moved = moved_in(learner, 0) | moved_in(learner, 1)
    names = model.backbone.net.state_dict()
    still = {name for name in names if f"backbone.net.{name}" not in moved}
    assert still == {name for name in names if name.startswith(frozen)}


def test_frozen_stages_leave_a_model_without_a_backbone_to_learn():
    model = Linear()
    build_learner(model, Recipe(frozen_stages=2), CPU).start_epoch(eyes_of([0]), 0, 0)
    assert {parameter.requires_grad for parameter in model.parameters()} == {True}


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_a_frozen_backbone_keeps_its_weights_and_statistics_until_it_thaws(optimiser):
    model = ViewConcat(context(size=32))
    model.backbone.net.bn1.weight.requires_grad_(False)
    learner = build_learner(model, Recipe(frozen_epochs=1, optimiser=optimiser), CPU)

    assert moved_in(learner, 0) == {"head.weight", "head.bias"}
    thawed = moved_in(learner, 1)
    assert {"backbone.net.bn1.bias", "backbone.net.bn1.running_mean"} < thawed
    assert "backbone.net.bn1.weight" not in thawed


def test_balanced_class_weights_count_each_grade_of_the_training_eyes_alike():
    eyes = eyes_of([0, 0, 0, 1, 4, 4, 1])
    eyes.rows[-1] = ABSENT
    model = Linear()
    entropy = -np.log(infer(model, eyes, 7)[0][np.arange(7), eyes.labels])
    expected = np.mean([entropy[:3].mean(), entropy[3], entropy[4:6].mean()])
    recipe = Recipe(augmentation=PLAIN, focal_gamma=0, micro_batch_size=4, class_weights="balanced")
    values = loop.train_epoch(build_learner(model, recipe, CPU), eyes, 0, 0, Progress("", None))
    assert values["loss"] == pytest.approx(expected, rel=1e-5)


def test_mixup_blends_whole_eyes_and_their_masks_with_eyes_of_the_same_views():
    torch.manual_seed(0)
    eyes = batch(12, size=2)
    eyes.present[::3, 0] = eyes.present[1:6:3, 1] = False
    eyes = replace(eyes, masks=eyes.images[:, :, :1].clone())
    mixup = Mixup.draw(eyes.present, 2.0)
    mixed = mixup.apply(eyes)
    assert 0.5 <= mixup.weight < 1
    assert sorted(mixup.partners.tolist()) == list(range(12)) != mixup.partners.tolist()
    assert eyes.present[mixup.partners].equal(eyes.present)
    for eye, partner in enumerate(mixup.partners):
        expected = mixup.weight * eyes.images[eye] + (1 - mixup.weight) * eyes.images[partner]
        torch.testing.assert_close(mixed.images[eye], expected)
    torch.testing.assert_close(mixed.masks, mixed.images[:, :, :1])


@pytest.mark.parametrize("micro_batch_size", [None, 3])
def test_mixups_gradient_is_that_of_blended_labels_however_the_batch_is_cut(micro_batch_size):
    eyes, direct = batch(7, size=2), Linear()
    recipe = Recipe(mixup=2.0, focal_gamma=0, micro_batch_size=micro_batch_size)
    learner = build_learner(Linear(), recipe, CPU)
    torch.manual_seed(1)
    mixup = Mixup.draw(eyes.present, 2.0)
    labels = mixup.blend(functional.one_hot(eyes.labels).float())
    loss = functional.cross_entropy(direct(mixup.apply(eyes)).logits, labels)
    loss.backward()
    torch.manual_seed(1)
    assert learner.step(eyes, 0)["loss"] == pytest.approx(loss.item())
    torch.testing.assert_close(learner.model.head.weight.grad, direct.head.weight.grad)


def test_findings_cannot_be_mixed():
    with pytest.raises(ConfigError, match="reads findings"):
        build_learner(Linear(), Recipe(mixup=0.2), CPU).step(batch_with([scene([])] * 4, 2), 0)


def test_a_model_that_reads_its_batch_meets_shuffled_eyes_and_answers_in_order():
    eyes, model, seen = eyes_of([0] * 10), Linear(), []
    expected = infer(model, eyes, 4)
    model.reads_batch = True
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].ids))
    for _ in range(2):
        for ours, theirs in zip(infer(model, eyes, 4), expected, strict=True):
            assert ours == pytest.approx(theirs)
    once = seen[:3]
    assert seen == once * 2
    assert sorted(sum(once, ())) == list(eyes.ids) != list(sum(once, ()))
