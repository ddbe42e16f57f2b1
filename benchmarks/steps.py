"""The cost of a training step, and of the loop around it."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Comparison, compare, timed
from fundusgraph.core.progress import Progress
from fundusgraph.data.eyes import Eyes
from fundusgraph.data.findings import LESION, Detections, landmark
from fundusgraph.models import Batch, Findings, GradingModel, ModelContext
from fundusgraph.models.base import HostCopy
from fundusgraph.models.baselines.single_view import SingleView
from fundusgraph.models.baselines.view_concat import ViewConcat
from fundusgraph.models.eyegraph import EyeGraph
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.models.transfer import upload
from fundusgraph.study.recipe import BackboneSpec, Preparation, Recipe
from fundusgraph.training.batches import steps_per_epoch
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware, set_up_hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.learner import GraderLearner
from fundusgraph.training.loop import train_epoch
from fundusgraph.training.losses import grading_loss

# ResNet-18 at 224 px, 16 eyes a batch. Speed does not depend on the weights.
RECIPE = Recipe(backbone=BackboneSpec("resnet18", weights="random"))
# The paper's size and batch. On its Swin-T, a costlier encoder, the graph would weigh less.
LESION_RECIPE = replace(RECIPE, preparation=Preparation(512), batch_size=8)
LESIONS = 100
# The heap grows over the first steps, and those are slower.
WARM_UP = 5


def make_learner(
    model: type[GradingModel], hardware: Hardware, recipe: Recipe = RECIPE
) -> GraderLearner:
    context = ModelContext(2, 5, recipe.preparation.size, recipe.backbone)
    return GraderLearner(model(context), recipe, hardware)


def synchronise(hardware: Hardware) -> None:
    """Wait for the device, or the work that it has queued would be timed with what comes next."""
    torch.get_device_module(hardware.device).synchronize()


def bare_step(learner: GraderLearner, findings: Findings | None = None) -> Callable[[], None]:
    """Forward, backward and update on a tensor that is ready on the device."""
    eyes, size = learner.recipe.batch_size, learner.recipe.preparation.size
    views = learner.model.context.views
    host = HostCopy(torch.ones(eyes, views, dtype=torch.bool), findings)
    tensors = torch.rand(eyes, views, size, size, 3), torch.arange(eyes) % 5, host
    pixels, labels, sent = upload(tensors, learner.hardware.device)
    images = pixels.permute(0, 1, 4, 2, 3)
    batch = Batch(("",) * eyes, images, sent.present, findings=sent.findings).with_host(host)

    def step() -> None:
        learner.optimiser.zero_grad()
        output = learner.model(batch)
        sum(output.losses.values(), grading_loss(Recipe(), output.logits, labels)).backward()
        learner.optimiser.step()
        synchronise(learner.hardware)

    return step


def mvgfdr_step_cost(hardware: Hardware) -> Comparison:
    ours, plain = (bare_step(make_learner(m, hardware)) for m in (MVGFDR, ViewConcat))
    return compare("mvgfdr_step_cost", ours, plain, rounds=40, warm_up=WARM_UP)


def random_findings(eyes: int, views: int) -> Findings:
    """Findings (eyes, views, ...) with `LESIONS` lesions in each photograph."""
    rng, photographs = np.random.default_rng(0), []
    for _ in range(eyes * views):
        lesions = np.zeros(LESIONS, LESION)
        lesions["type"] = rng.integers(4, size=LESIONS)
        lesions["position"] = rng.uniform(0.1, 0.9, (LESIONS, 2))
        lesions["area"], lesions["confidence"] = rng.uniform((0, 0.5), (1e-3, 1), (LESIONS, 2)).T
        photographs.append(
            Detections(landmark((0.2, 0.5), 0.15, 1), landmark((0.55, 0.5)), lesions)
        )
    return Findings.stack(photographs).map(lambda tensor: tensor.unflatten(0, (eyes, views)))


def paragraph_step_cost(hardware: Hardware) -> Comparison:
    findings = random_findings(LESION_RECIPE.batch_size, 1)
    ours, plain = (
        bare_step(make_learner(model, hardware, LESION_RECIPE), findings)
        for model in (PARAGraph, SingleView)
    )
    return compare("paragraph_step_cost", ours, plain, rounds=16, warm_up=3)


def eyegraph_step_cost(hardware: Hardware) -> Comparison:
    """With as many photographs as `paragraph_step_cost`, two to an eye."""
    recipe = replace(LESION_RECIPE, batch_size=LESION_RECIPE.batch_size // 2)
    findings = random_findings(recipe.batch_size, 2)
    ours, plain = (
        bare_step(make_learner(model, hardware, recipe), findings)
        for model in (EyeGraph, ViewConcat)
    )
    return compare("eyegraph_step_cost", ours, plain, rounds=16, warm_up=3)


def loop_speeds(eyes: Eyes, hardware: Hardware, scratch: Path) -> dict[str, float]:
    """Images a second in a real epoch with its checkpoint, and in as many bare steps.

    A bare step runs after each real one, and its time is taken off the epoch's. Validation is
    work on other images, so it counts only in a separate value.
    """
    learner = make_learner(MVGFDR, hardware)
    bare = bare_step(learner)
    bare_times: list[float] = []

    class Interleaving(Progress):
        def advance(self, note: str = "", steps: int = 1) -> None:
            super().advance(note, steps)
            synchronise(hardware)
            bare_times.append(timed(bare))

    def epoch() -> None:
        progress = Interleaving("loop_efficiency", steps_per_epoch(eyes, RECIPE.batch_size))
        train_epoch(learner, eyes, 0, 0, progress)
        learner.end_epoch([{}])
        Checkpoint(scratch, "").save(learner.state_dict())

    for _ in range(WARM_UP):
        bare()
    seconds = timed(epoch) - sum(bare_times)
    quarter = replace(eyes, ids=eyes.ids[: len(eyes) // 4])
    validation = timed(lambda: infer(learner.model, quarter, RECIPE.batch_size))
    times = {
        "bare": sum(bare_times),
        "epoch": seconds,
        "epoch_with_validation": seconds + validation,
    }
    return {name: eyes.rows.size / time for name, time in times.items()}


def allocator_speedup() -> Comparison:
    """Two processes take turns, as the setting cannot be undone within one."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as stock, ProcessPoolExecutor(1, spawn) as tuned:
        return compare(
            "allocator_speedup",
            lambda: stock.submit(_step_in_child, False).result(),
            lambda: tuned.submit(_step_in_child, True).result(),
            rounds=12,
            warm_up=WARM_UP,
        )


def _step_in_child(tuned: bool) -> None:
    _child_step(tuned)()


@cache
def _child_step(tuned: bool) -> Callable[[], None]:
    stock = Hardware(torch.device("cpu"), torch.float32)
    return bare_step(
        make_learner(ViewConcat, set_up_hardware("cpu", "float32") if tuned else stock)
    )
