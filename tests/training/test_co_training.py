import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError, TrainingError
from fundusgraph.core.progress import Progress
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.models.baselines.co_trained import Division
from fundusgraph.models.baselines.plremix import PLReMix
from fundusgraph.models.baselines.qmix import QMix
from fundusgraph.study.recipe import Augmentation, Recipe
from fundusgraph.training import loop
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.co_training import (
    info_nce,
    refined_targets,
    semi_supervised_losses,
    warm_up_losses,
)
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.stages import build_learner
from tests.networks import batch, context, method

CPU = Hardware(torch.device("cpu"), torch.float32)
RECIPE = Recipe(
    augmentation=Augmentation(rotation=10, brightness=0.05),
    batch_size=10,
    learning_rate=0.02,
    schedule="steps",
    warmup=0,
    mixup=0.5,
)
COLOURS = np.array([[220, 30, 30], [30, 220, 30], [30, 30, 220], [220, 220, 30], [30, 220, 220]])
LABELS = torch.arange(60) % 5
both_methods = pytest.mark.parametrize("kind", [PLReMix, QMix])


def small(kind, **settings):
    """With backbones that are quick, and have no batch statistics."""
    torch.manual_seed(0)
    model = kind(context(size=32), **settings)
    for peer in model.peers:
        pooled = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, peer.backbone.width)
        peer.backbone = nn.Sequential(*pooled, nn.Tanh())
    return model


def coloured_eyes(count, size=4):
    """A grade is a colour."""
    labels = np.arange(count) % 5
    noise = np.random.default_rng(0).integers(-20, 21, (2 * count, 1, 1, 3))
    pixels = (COLOURS[labels.repeat(2), None, None] + noise + np.zeros((size, size, 3))).astype(
        "u1"
    )
    ids = tuple(map(str, range(count)))
    return Eyes(ids, ids, labels, np.arange(2 * count).reshape(-1, 2), pixels)


def train(learner, eyes, epoch):
    return loop.train_epoch(learner, eyes, epoch, 0, Progress("", None))


def division(trust, weight=1.0):
    trust = torch.tensor(trust)
    return Division(trust, trust > 0.5, torch.ones_like(trust) * weight, trust[:, None] > 0)


def pointing_at(grades, width, seed):
    noise = torch.randn(len(grades), width, generator=torch.Generator().manual_seed(seed))
    return functional.one_hot(grades, width) + 0.01 * noise


def test_targets_by_hand():
    guess, other = torch.tensor([[0.25, 0.75]] * 2), torch.tensor([[0.25, 0.75], [0.55, 0.45]])
    targets = refined_targets(guess, other, torch.tensor([0, 0]), division([2 / 3, 0.1]))
    # (3/4, 1/4) and (2/5, 3/5), before they are squared.
    torch.testing.assert_close(targets, torch.tensor([[0.9, 0.1], [4 / 13, 9 / 13]]))


def test_losses_by_hand():
    logits, targets = torch.tensor([[0.8, 0.2], [0.6, 0.4]]).log(), torch.eye(2)
    losses = semi_supervised_losses(logits, targets, division([1.0, 0], torch.tensor([1, 0.1])), 2)
    assert {name: value.item() for name, value in losses.items()} == pytest.approx(
        {"clean_loss": 0.2231, "noisy_loss": 2 * 0.1 * 0.36, "prior_loss": 0.0872}, abs=1e-4
    )
    losses = warm_up_losses(logits[:1], torch.tensor([1]))
    assert [loss.item() for loss in losses.values()] == pytest.approx([1.6094, -0.5004], abs=1e-4)


@pytest.mark.parametrize(("trust", "empty"), [(1.0, "noisy_loss"), (0.0, "clean_loss")])
def test_an_empty_group_adds_nothing(trust, empty):
    logits = torch.tensor([[200.0, 0], [200, 0]], requires_grad=True)
    losses = semi_supervised_losses(logits, torch.eye(2), division([trust] * 2), 1)
    sum(losses.values()).backward()
    assert losses[empty] == 0
    assert sum(losses.values()).isfinite()
    assert logits.grad.isfinite().all()


def test_info_nce_against_a_sum_over_pairs():
    torch.manual_seed(0)
    q = functional.normalize(torch.randn(6, 4), dim=1)
    negatives = torch.tensor([[0, 1, 1], [1, 0, 0], [0, 0, 0]]).bool()
    likeness, expected = (q @ q.T / 0.5).exp(), 0
    for i in range(6):
        positive = likeness[i, (i + 3) % 6]
        against = sum(likeness[i, j] for j in range(6) if negatives[i % 3, j % 3])
        expected -= math.log(positive / (positive + against)) / 6
    assert info_nce(q, negatives, 0.5).item() == pytest.approx(expected)


def test_three_candidates_of_five_grades_leave_nothing_to_contrast():
    model = small(PLReMix)
    logits, q = pointing_at(LABELS, 5, 0), functional.normalize(pointing_at(LABELS, 128, 1))
    tags = {epoch: model.divide(0, logits, q, LABELS, epoch).tags for epoch in (14, 15, 29, 30)}
    assert [candidates.sum(dim=1).unique().item() for candidates in tags.values()] == [3, 2, 2, 1]
    assert model.negatives(tags[30]).equal(LABELS[:, None] != LABELS)

    q = torch.cat([q, -q]).requires_grad_()
    loss = info_nce(q, model.negatives(tags[14]), model.temperature)
    loss.backward()
    assert loss == 0
    assert not q.grad.any()


def test_plremix_distrusts_wrong_labels_and_keeps_them_as_candidates():
    logits, q = 4 * pointing_at(LABELS, 5, 0), functional.normalize(pointing_at(LABELS, 128, 1))
    wrong = torch.arange(60) < 10
    given = (LABELS + wrong) % 5
    found = small(PLReMix).divide(1, logits, q, given, epoch=30)
    assert found.clean.equal(~wrong)
    assert found.tags.equal((functional.one_hot(LABELS) + functional.one_hot(given)).bool())


def test_prototypes_start_at_their_grades_means_and_then_move_slowly():
    model, labels = small(PLReMix), torch.arange(4)
    logits = 50 * torch.eye(4, 5)
    model.divide(1, logits, torch.eye(4, 128), labels, 1)
    expected = functional.pad(torch.eye(4, 128), (0, 0, 0, 1))  # No eye has the last grade.
    torch.testing.assert_close(model.prototypes, torch.stack([0 * expected, expected]))
    model.divide(1, logits, torch.eye(4, 128).roll(4, 1), labels, 2)
    moved = functional.normalize(0.99 * expected + 0.01 * expected.roll(4, 1))
    torch.testing.assert_close(model.prototypes[1], moved)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_qmix_gives_three_planted_clusters_their_roles(order):
    roles = torch.tensor(order).repeat_interleave(20)
    # Sure and right, sure and wrong, and unsure.
    logits = torch.tensor([6, 6, 0])[roles, None] * pointing_at((LABELS + roles) % 5, 5, 0)
    model = small(QMix)
    found = model.divide(0, logits, None, LABELS, 1)
    assert found.clean.equal(roles == 0)
    torch.testing.assert_close(found.trust, (roles == 0).float())
    assert found.weight.equal(torch.tensor([1, 1, 0.1])[roles])
    assert model.negatives(found.tags).equal((roles[:, None] == 0) & (roles == 2))


@both_methods
def test_a_single_eye_cannot_be_divided_and_is_trusted(kind):
    values = train(build_learner(small(kind), RECIPE, CPU), coloured_eyes(1), epoch=1)
    assert (values["clean_share"], values["noisy_loss"], values["contrastive_loss"]) == (1, 0, 0)
    assert math.isfinite(values["loss"])


def test_each_network_learns_by_the_others_division():
    model = small(PLReMix)
    model.divide = lambda peer, *_: division([float(peer)] * 10)
    learner = build_learner(model, replace(RECIPE, weight_decay=0), CPU)
    for peer in model.peers:
        # Even probabilities give the prior no gradient, which leaves only that of the labels.
        nn.init.zeros_(peer.head.weight)
        nn.init.zeros_(peer.head.bias)
    train(learner, coloured_eyes(10), epoch=1)
    assert model.first.head.weight.grad.abs().max() > 1e-2
    assert model.second.head.weight.grad.abs().max() < 1e-6


def test_the_grade_sums_both_networks_logits():
    model, eyes = small(QMix), batch(size=4)
    torch.testing.assert_close(
        model(eyes).logits, model.first(eyes).logits + model.second(eyes).logits
    )


@both_methods
@pytest.mark.parametrize("epoch", [0, 30])
def test_running_out_of_memory_changes_no_gradient(kind, epoch):
    eyes = coloured_eyes(10)
    eyes.rows[:3, 1] = ABSENT

    def gradients(fits):
        def run_out(_, __, output):
            if torch.is_grad_enabled() and len(output.logits) > fits:
                raise torch.OutOfMemoryError

        learner = build_learner(small(kind), RECIPE, CPU)
        learner.model.second.register_forward_hook(run_out)
        values = train(learner, eyes, epoch)
        assert values["contrastive_loss"] > 0
        return values, [p.grad for p in learner.model.parameters()], learner.batcher.size

    whole, cut = gradients(20), gradients(4)
    assert (whole[2], cut[2]) == (20, 3)
    assert cut[0] == pytest.approx(whole[0], rel=1e-4)
    torch.testing.assert_close(cut[1], whole[1], rtol=1e-3, atol=1e-4)


def test_both_passes_of_a_cut_batch_drop_the_same_units():
    model = small(QMix)
    model.first.backbone.append(nn.Dropout(0.5))
    seen = []
    model.first.register_forward_hook(lambda _, __, output: seen.append(output.embedding))
    train(build_learner(model, replace(RECIPE, micro_batch_size=5), CPU), coloured_eyes(10), 0)
    assert (seen[0] == 0).any()
    torch.testing.assert_close(seen[:2], seen[2:4])


# No eye here is of low quality, so QMix fills that group with the hardest of the right labels.
@pytest.mark.parametrize(("kind", "trusted"), [(PLReMix, 40), (QMix, 15)])
def test_wrong_labels_are_found_and_not_learnt(kind, trusted):
    truth = coloured_eyes(50)
    eyes = replace(truth, labels=(truth.labels + 2 * (np.arange(50) < 10)) % 5)
    learner = build_learner(small(kind, warm_up_epochs=6), RECIPE, CPU)
    for epoch in range(14):
        train(learner, eyes, epoch)
    for found in learner._divisions:
        assert not found.clean[:10].any()
        assert found.clean.sum() >= trusted
    assert infer(learner.model, eyes, 50)[0].argmax(axis=1).tolist() == truth.labels.tolist()


@pytest.mark.parametrize(("name", "precision"), [("plremix", "float32"), ("qmix", "bfloat16")])
def test_a_shipped_method_resumes_as_if_unbroken(name, precision, tmp_path):
    eyes = coloured_eyes(4, size=32)
    hardware = Hardware(CPU.device, getattr(torch, precision))

    def fit(folder, epochs):
        _, recipe, model = method(name, size=32)
        learner = build_learner(model, replace(recipe, epochs=epochs), hardware)
        assert learner.warm_up_epochs == 1
        checkpoint = Checkpoint(tmp_path / folder, "")
        history = loop.fit(learner, eyes, replace(eyes, ids=()), 0, checkpoint, "run")
        return learner.best_weights, history

    unbroken, history = fit("unbroken", 3)
    fit("broken", 2)
    torch.testing.assert_close(fit("broken", 3)[0], unbroken, rtol=0, atol=0)
    assert ["clean_share" in epoch for epoch in history] == [False, True, True]


def test_mistakes_are_explained():
    for kind, settings in [
        (PLReMix, {"warm_up_epochs": 1.5}),
        (PLReMix, {"narrowing": 15}),
        (QMix, {"noisy_weight": "much"}),
        (QMix, {"low_quality_weight": -1}),
    ]:
        with pytest.raises(ConfigError, match=next(iter(settings))):
            kind(context(size=32), **settings)
    model = small(QMix)
    with pytest.raises(ConfigError, match="class_weights"):
        build_learner(model, Recipe(class_weights="balanced"), CPU)
    nn.init.constant_(model.second.head.bias, math.nan)
    with pytest.raises(TrainingError, match="diverged"):
        train(build_learner(model, RECIPE, CPU), coloured_eyes(5), epoch=1)
