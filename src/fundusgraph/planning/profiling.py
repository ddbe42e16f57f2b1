"""Profiling a network: timing a few real training steps on phantoms."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
import torch
from torch import nn

from fundusgraph.core.progress import Progress
from fundusgraph.data.eyes import Eyes
from fundusgraph.models import GradingModel
from fundusgraph.models.factory import build_from_recipe
from fundusgraph.planning.phantom_eyes import phantom_eyes
from fundusgraph.planning.phantoms import phantom_examples
from fundusgraph.segmentation.learner import SegmenterLearner
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import RunSpec, SegmenterSpec
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.loop import train_epoch
from fundusgraph.training.stages import build_learner

_DISTINCT_EYES = 5
# A CPU gains little from a batch, and cannot be told when it runs out of memory.
_CPU_BATCH = 2
_CPU_PIXELS = 2 * 512**2


@dataclass(frozen=True)
class Profile:
    """A network's `seconds` per eye or picture, its micro-batch size, and its weights' bytes.

    `predict_seconds` are those to grade an eye, or to segment a photograph.
    """

    seconds: float
    at_once: int
    stored_bytes: int
    predict_seconds: float = 0.0


def build_grader(run: RunSpec) -> GradingModel:
    """Build a run's model with random weights, which are as fast and need no download."""
    return build_from_recipe(run.model, run.recipe, len(run.views), len(run.dataset.grades), False)


def stored_bytes(network: nn.Module) -> int:
    """The size of the network's state dict, in bytes."""
    return sum(tensor.nbytes for tensor in network.state_dict().values())


def timed(step: Callable[[int], object], steps: int, hardware: Hardware) -> float:
    """The mean seconds of a step. `step(0)` is a warm-up, unless only one step is asked for."""
    if steps > 1:
        step(0)
    _wait_for(hardware)
    started = time.perf_counter()
    for number in range(1, max(steps, 2)):
        step(number)
    _wait_for(hardware)
    return (time.perf_counter() - started) / max(steps - 1, 1)


def profile_grader(run: RunSpec, hardware: Hardware, steps: int) -> Profile:
    """Time `steps` training steps of a grading model, after its warm-up epochs, and prediction."""
    recipe = _for_device(run.recipe, len(run.views), hardware)
    learner = build_learner(build_grader(run), recipe, hardware)
    eyes, first = repeated_eyes(run, recipe.batch_size * max(steps - 1, 1)), learner.warm_up_epochs
    learner.recipe = replace(recipe, epochs=first + 3)
    batch = eyes.take(np.arange(recipe.batch_size))

    # The timed steps are one epoch, so that batches are drawn ahead as they are in training.
    def epoch(number: int) -> None:
        train_epoch(learner, eyes if number else batch, first + number, 0, Progress(run.id, None))

    def predict(_: int) -> None:
        infer(learner.model, batch, learner.batcher.size, finite=False)

    seconds = timed(epoch, min(steps, 2), hardware) / len(eyes)
    predict_seconds = timed(predict, min(steps, 2), hardware) / len(batch)
    at_once = min(learner.batcher.size, len(batch))
    return Profile(seconds, at_once, stored_bytes(learner.model), predict_seconds)


def profile_segmenter(spec: SegmenterSpec, hardware: Hardware, steps: int) -> Profile:
    """Time `steps` training steps of a segmenter, with the drawing of batches, and prediction."""
    recipe = replace(_for_device(spec.recipe, 1, hardware), epochs=3)
    # Without `samples`, an epoch draws as many pictures as it is given.
    spec = replace(spec, recipe=recipe, method=replace(spec.method, samples=None))
    segmenter = Segmenter.build(spec, pretrained=False)
    learner, count = SegmenterLearner(segmenter, hardware), recipe.batch_size * max(steps - 1, 1)
    examples = list(islice(cycle(phantom_examples(spec)), count))

    def epoch(number: int) -> None:
        shown = examples if number else examples[: recipe.batch_size]
        train_epoch(learner, shown, number, 0, Progress(spec.id, None))

    def predict(_: int) -> None:
        with hardware.autocast():
            segmenter.segment(examples[0].picture)

    seconds = timed(epoch, min(steps, 2), hardware) / count
    predict_seconds = timed(predict, min(steps, 2), hardware)
    at_once = min(recipe.micro_batch_size or recipe.batch_size, recipe.batch_size)
    return Profile(seconds, at_once, stored_bytes(segmenter.network), predict_seconds)


def repeated_eyes(run: RunSpec, count: int) -> Eyes:
    """`count` phantom eyes. Only a few are distinct, as drawing one takes longer than a step."""
    drawn = phantom_eyes(run, min(count, _DISTINCT_EYES))
    names = tuple(map(str, range(count)))
    return replace(drawn.take(np.arange(count) % len(drawn)), ids=names, patients=names)


def _wait_for(hardware: Hardware) -> None:
    if hardware.device.type != "cpu":
        torch.accelerator.synchronize()


def _for_device(recipe: Recipe, views: int, hardware: Hardware) -> Recipe:
    """The recipe, with a batch that is small enough to profile on a CPU."""
    if hardware.device.type != "cpu":
        return recipe
    fitting = _CPU_PIXELS // (views * recipe.preparation.size**2)
    at_once = min(max(fitting, 1), recipe.micro_batch_size or recipe.batch_size)
    batch = at_once if at_once > 16 else min(recipe.batch_size, _CPU_BATCH)
    return replace(recipe, batch_size=batch, micro_batch_size=min(at_once, batch))
