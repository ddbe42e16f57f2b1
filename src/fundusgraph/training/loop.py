"""The training loop."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from fundusgraph.core.errors import TrainingError
from fundusgraph.core.hashing import short_digest
from fundusgraph.core.progress import Progress, say
from fundusgraph.data.eyes import Eyes
from fundusgraph.metrics.history import History, write_history
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.training.batches import steps_per_epoch
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.inference import infer
from fundusgraph.training.optimisation import learning_rate
from fundusgraph.training.plateau import has_stalled
from fundusgraph.training.step import Learner


@dataclass(frozen=True)
class Fitted:
    """The weights of the chosen epoch, which counts from 1."""

    weights: dict[str, Tensor]
    epoch: int
    history: History


def fit(
    learner: Learner, train: Eyes, validation: Eyes, seed: int, checkpoint: Checkpoint, name: str
) -> Fitted:
    """Train, or go on from `checkpoint`. Without validation eyes, the last epoch is chosen."""
    recipe = learner.recipe
    steps = steps_per_epoch(train, recipe.batch_size)
    if not steps:
        raise TrainingError(f"{name}: no training eye has the view that it needs. Drop the row.")
    history: History = []
    weights: dict[str, Tensor] = {}
    if state := checkpoint.load():
        try:
            learner.load_state_dict(state["learner"])
        except (RuntimeError, ValueError):
            raise TrainingError(
                f"{checkpoint.path} does not fit the model, whose code must have changed. Delete "
                "it, or raise the model's version in the config."
            ) from None
        history, weights = state["history"], state["weights"]
        say(f"{name}: resuming after epoch {len(history)} of {recipe.epochs}.")

    progress = Progress(name, recipe.epochs * steps, done=len(history) * steps)
    for epoch in range(len(history), recipe.epochs):
        settled = history[learner.warm_up_epochs :]
        if has_stalled(settled, recipe):
            say(f"{name}: stopping after epoch {epoch}, as the last {recipe.stop_after} were flat.")
            break
        started = time.monotonic()
        figures = train_epoch(learner, train, epoch, seed, progress, settled)
        scores = _validate(learner, validation)
        seconds = round(time.monotonic() - started, 2)
        history.append({"epoch": epoch + 1, **figures, **scores, "seconds": seconds})
        if best_epoch(history, recipe.select_by) == epoch + 1:
            current = learner.model.state_dict()
            weights = {key: value.to("cpu", copy=True) for key, value in current.items()}
        checkpoint.save({"learner": learner.state_dict(), "history": history, "weights": weights})
        write_history(checkpoint.folder / "history.csv", history)
    return Fitted(weights, best_epoch(history, recipe.select_by), history)


def train_epoch(
    learner: Learner,
    eyes: Eyes,
    epoch: int,
    seed: int,
    progress: Progress,
    history: History | None = None,
) -> dict[str, float]:
    """The epoch's means over the eyes. `epoch` counts from 0; `history` is for the schedule."""
    recipe = learner.recipe
    steps = steps_per_epoch(eyes, recipe.batch_size)
    # Two streams, so that a model's own draws do not change the batches that it is shown.
    torch.manual_seed(int(short_digest([seed, epoch, "model"]), 16))
    batch_seed = int(short_digest([seed, epoch, "batches"]), 16)
    learner.survey(eyes, epoch)
    learner.start_epoch(epoch)
    sums: dict[str, float] = defaultdict(float)
    seen = 0
    for step, batch in enumerate(learner.batches(eyes, batch_seed)):
        rate = learning_rate(recipe, epoch * steps + step, recipe.epochs * steps, history)
        figures = learner.step(batch, rate)
        if not math.isfinite(figures["loss"]):
            raise TrainingError(
                f"{progress.task}: the loss is {figures['loss']} at step {step + 1} of epoch "
                f"{epoch + 1}. Lower the recipe's learning_rate, or set precision=float32."
            )
        for key, value in {"learning_rate": rate, **figures}.items():
            sums[key] += value * len(batch)
        seen += len(batch)
        progress.advance(f"epoch {epoch + 1} of {recipe.epochs}, loss {sums['loss'] / seen:.3f}")
    return {key: total / seen for key, total in sums.items()}


def best_epoch(history: History, metric: str) -> int:
    """The best on validation data; among equals, the latest."""
    values = [epoch.get(f"validation_{metric}") for epoch in history]
    return max((-math.inf if v is None else v, n) for n, v in enumerate(values, 1))[1]


def _validate(learner: Learner, eyes: Eyes) -> dict[str, float | None]:
    if not len(eyes):
        return {}
    # Where a grade depends on the batch, it must be the batch that prediction will use.
    size = learner.recipe.batch_size if learner.model.reads_batch else learner.batcher.size
    probabilities, _ = infer(learner.model, eyes, size)
    own = Predictions(eyes.ids, eyes.patients, eyes.labels, probabilities)
    scores = own.calibrated(own, learner.recipe.decision).scores
    return {f"validation_{name}": value for name, value in scores.summary.items()}
