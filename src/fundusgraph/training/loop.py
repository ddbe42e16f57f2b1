"""The epoch loop, which trains both graders and segmenters."""

import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sized
from typing import Any, Generic, TypeVar

from fundusgraph.core.errors import TrainingError
from fundusgraph.core.progress import Progress, is_brief, say
from fundusgraph.metrics.history import History, write_history
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.monitor import Epoch, Monitor
from fundusgraph.training.optimisation import DivergenceError, has_stalled, learning_rate

DataT = TypeVar("DataT")
BatchT = TypeVar("BatchT", bound=Sized)
# The validation scores that an epoch's line shows, beside the one that picks the best epoch.
_PRINTED_SCORES = ("qwk", "accuracy", "auc_macro", "aupr_mean", "disc_dice", "fovea_error")


class Learner(ABC, Generic[DataT, BatchT]):
    """A network with its optimiser: what `fit` needs in order to train on a kind of dataset."""

    recipe: Recipe
    # Whether the history has a column for the learning rate.
    logs_rate = True

    @property
    def warm_up_epochs(self) -> int:
        """The number of first epochs that early stopping and the plateau schedule ignore."""
        return 0

    @abstractmethod
    def steps_per_epoch(self, data: DataT) -> int:
        """The number of batches in one epoch."""

    @abstractmethod
    def start_epoch(self, data: DataT, epoch: int, seed: int) -> Iterator[BatchT]:
        """Seed the epoch, put the network in training mode, and return the epoch's batches."""

    @abstractmethod
    def step(self, batch: BatchT, rate: float) -> dict[str, float]:
        """Update the weights, unless the loss is not finite. Return `loss` and other values."""

    @abstractmethod
    def validate(self, data: DataT) -> dict[str, float | None]:
        """Score the network on validation data."""

    def end_epoch(self, history: History) -> None:
        """Called before each checkpoint. The epoch just trained is the last row of `history`."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Everything that a checkpoint must hold beside the history."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the result of `state_dict`."""


def fit(
    learner: Learner[DataT, Any],
    train: DataT,
    validation: DataT,
    seed: int,
    checkpoint: Checkpoint,
    name: str,
    monitor: Monitor | None = None,
) -> History:
    """Train for the recipe's epochs, resuming from `checkpoint` if there is one."""
    monitor = monitor or Monitor(name)
    recipe, steps = learner.recipe, learner.steps_per_epoch(train)
    history: History = []
    if state := checkpoint.load():
        try:
            learner.load_state_dict(state)
        except (RuntimeError, ValueError):
            raise TrainingError(
                f"{checkpoint.path} does not fit the model, whose code must have changed. Delete "
                "it, or raise the model's version in the config."
            ) from None
        history = state["history"]
        say(f"{name}: resuming after epoch {len(history)} of {recipe.epochs}.")
    progress = Progress(monitor.name, recipe.epochs * steps, done=len(history) * steps)

    with monitor.curves(history) as plot:
        for epoch in range(len(history), recipe.epochs):
            after_warm_up = history[learner.warm_up_epochs :]
            if has_stalled(after_warm_up, recipe):
                flat = recipe.stop_after
                say(f"{name}: stopping after epoch {epoch}, as the last {flat} were flat.")
                break
            started = time.monotonic()
            means = train_epoch(learner, train, epoch, seed, progress, after_warm_up)
            scores = {f"validation_{k}": v for k, v in learner.validate(validation).items()}
            seconds = round(time.monotonic() - started, 2)
            history.append({"epoch": epoch + 1, **means, **scores, "seconds": seconds})
            learner.end_epoch(history)
            checkpoint.save({**learner.state_dict(), "history": history})
            write_history(checkpoint.folder / "history.csv", history)
            plot(history[-1])
            if monitor.users_model or not is_brief():
                progress.report(_describe(history[-1], recipe))
    return history


def _describe(epoch: Epoch, recipe: Recipe) -> str:
    """An epoch's number, loss and main validation scores, as part of a line of progress."""
    scores = ", ".join(
        f"{name} {value:.3f}"
        for name in dict.fromkeys([recipe.select_by, *_PRINTED_SCORES])
        if (value := epoch.get(f"validation_{name}")) is not None
    )
    trained = f"epoch {epoch['epoch']} of {recipe.epochs}, loss {epoch['loss']:.3f}"
    return f"{trained}, validation {scores}" if scores else trained


def train_epoch(
    learner: Learner[DataT, Any],
    data: DataT,
    epoch: int,
    seed: int,
    progress: Progress,
    history: History | None = None,
) -> dict[str, float]:
    """Train for one epoch, and return the means of the steps' values, weighted by batch size.

    `epoch` counts from 0. Only the plateau schedule reads `history`.
    """
    recipe, steps = learner.recipe, learner.steps_per_epoch(data)
    sums: dict[str, float] = defaultdict(float)
    seen = 0
    for step, batch in enumerate(learner.start_epoch(data, epoch, seed)):
        rate = learning_rate(recipe, epoch * steps + step, recipe.epochs * steps, history)
        values = learner.step(batch, rate)
        if not math.isfinite(values["loss"]):
            raise DivergenceError(
                f"{progress.task}: the loss is {values['loss']} at step {step + 1} of epoch "
                f"{epoch + 1}. Lower its recipe's learning_rate, or set precision=float32."
            )
        if learner.logs_rate:
            values = {"learning_rate": rate, **values}
        for key, value in values.items():
            sums[key] += value * len(batch)
        seen += len(batch)
        progress.advance(f"epoch {epoch + 1} of {recipe.epochs}, loss {sums['loss'] / seen:.3f}")
    return {key: total / seen for key, total in sums.items()}
