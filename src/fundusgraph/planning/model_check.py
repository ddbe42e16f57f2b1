"""The check of a model: a few real training steps and predictions on one batch of phantoms.

An exception in the model's own code is left to propagate, so that its traceback and a debugger
lead to the line that raised it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from fundusgraph.core.errors import FormatError, TrainingError, listing
from fundusgraph.data.eyes import Eyes
from fundusgraph.data.masks import LESIONS
from fundusgraph.models import Batch, GradingModel, Output
from fundusgraph.models.backbones.base import backbones
from fundusgraph.models.backbones.patches import frozen_encoder
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.planning.phantom_eyes import phantom_eyes
from fundusgraph.planning.profiling import build_grader
from fundusgraph.study.specs import RunSpec
from fundusgraph.training.features import FeatureCache, read_features
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.learner import GraderLearner
from fundusgraph.training.lesion_target import LesionLearner, LesionTarget
from fundusgraph.training.memory import explain_lack_of_memory
from fundusgraph.training.model_folder import load_model, save_model
from fundusgraph.training.stages import build_learner

# The share of the recipe's learning rate that a step takes, as at the start of a warm-up.
_RATE = 0.01
# The check is of the code. A rate that ruins the weights would pass for a fault in it.
_HIGHEST_RATE = 1e-3
# A GPU sums in no fixed order, so the same weights need not give the very same probabilities.
_TOLERANCE = 1e-4


class _ModelFault(TrainingError):
    """The model runs, and gives a result that training could not use."""


@dataclass(frozen=True)
class ModelSummary:
    """What a model that has passed its check takes and gives.

    Attributes:
        shapes: The shapes of the first batch's inputs and outputs, by name.
        losses: The first step's `loss`, and its terms.
        parameters: The number of weights, of which `trained` got a gradient.
    """

    shapes: dict[str, tuple[int, ...]]
    losses: dict[str, float]
    parameters: int
    trained: int

    def __str__(self) -> str:
        lines = {
            **self.shapes,
            **{name: f"{value:.4f}" for name, value in self.losses.items()},
            "parameters": f"{self.parameters:,}, of which {self.trained:,} are trained",
        }
        width = max(map(len, lines))
        return "\n".join(f"  {name:<{width}}  {value}" for name, value in lines.items())


@explain_lack_of_memory()
def check_model(run: RunSpec, hardware: Hardware) -> ModelSummary:
    """Train and apply a run's model on phantoms, and raise an error that says what is wrong.

    The weights are random, so nothing is downloaded, and nothing is left on disk.
    """
    target, grades = run.model.target, len(run.dataset.grades)
    torch.manual_seed(0)
    with _doing(target, "building the model"):
        model = build_grader(run)
    shapes: dict[str, tuple[int, ...]] = {}

    def inspect(_: nn.Module, inputs: tuple[Batch], output: Output) -> None:
        _require_sound_output(model, len(inputs[0]), output)
        if not shapes:
            shapes.update(_shapes(inputs[0], output))

    model.register_forward_hook(inspect)
    # No other axis has this length, so that a model cannot mix two of them up unnoticed.
    size = next(eyes for eyes in count(4) if eyes not in (len(run.views), grades))
    with TemporaryDirectory() as folder:
        eyes = phantom_eyes(run, min(size, run.recipe.batch_size))
        learner, eyes = _set_up(model, run, hardware, eyes, Path(folder))
        losses, trained = _train(learner, eyes, target)
        for what, some in _prediction_cases(run, eyes).items():
            with _doing(target, f"predicting {what}"):
                _predict(model, some)
        with _doing(target, "saving the model and loading it again"):
            _require_same_after_loading(learner, run, eyes, Path(folder, "model"))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return ModelSummary(shapes, losses, parameters, trained)


@contextmanager
def _doing(target: str, what: str) -> Iterator[None]:
    """Say, in any error, which part of the check it comes from."""
    try:
        yield
    except _ModelFault as fault:
        raise TrainingError(f"{target} failed while {what}. {fault}") from None
    except Exception as error:
        error.add_note(f"\n{target} failed while {what}.")
        raise


def _set_up(
    model: GradingModel, run: RunSpec, hardware: Hardware, eyes: Eyes, folder: Path
) -> tuple[GraderLearner, Eyes]:
    """The learner that training would choose, and the eyes with cached features if it uses any."""
    recipe = run.recipe
    learner = build_learner(model, recipe, hardware)
    if recipe.cached_copies is None or not (encoder := frozen_encoder(model)):
        return learner, eyes
    cache = FeatureCache(folder / "features", encoder, recipe.augmentation)
    if recipe.lesion_weight and isinstance(model, FrozenModel):
        healthy = cache.path(eyes.pixels[0], 0)
        no_lesions = torch.zeros(*read_features(healthy).shape[:2], len(LESIONS))
        learner = LesionLearner(model, recipe, hardware, [LesionTarget(healthy, no_lesions)])
    # Augmented copies have the same shapes, and encoding them is the slow part.
    learner.recipe = replace(recipe, cached_copies=0)
    return learner, cache.attach(eyes)


def _train(learner: GraderLearner, eyes: Eyes, target: str) -> tuple[dict[str, float], int]:
    """Take a step of the first epoch and of the last, which may train different parts.

    Return the first step's losses, and the number of weights that got a gradient.
    """
    model, last = learner.model, learner.recipe.epochs - 1
    # The check drops views by itself, and each eye must come once for it to know which.
    learner.recipe = replace(learner.recipe, view_dropout=0, sampling="shuffled")
    batch = f"a batch of size {len(eyes)}"
    steps = [(f"{batch}, in the first epoch", eyes, 0), (f"{batch}, in the last epoch", eyes, last)]
    if eyes.rows.shape[1] > 1:
        steps.append((f"{batch} that lacks some views", _lacking_views(eyes), last))
    losses, reached = [], set()
    for what, some, epoch in steps:
        with _doing(target, f"training on {what}"):
            losses.append(_step(learner, some, epoch))
        reached |= {parameter for parameter in model.parameters() if parameter.grad is not None}
    with _doing(target, "training"):
        _require_gradients(model, reached)
    return losses[0], sum(parameter.numel() for parameter in reached)


def _step(learner: GraderLearner, eyes: Eyes, epoch: int) -> dict[str, float]:
    """Take one training step, and return its losses. They and the gradients must be finite."""
    (batch,) = learner.start_epoch(eyes, epoch, seed=0)
    # An error in the backward pass then shows the line of the forward pass that caused it.
    with torch.autograd.set_detect_anomaly(True, check_nan=False):
        values = learner.step(batch, min(_RATE * learner.recipe.learning_rate, _HIGHEST_RATE))
    losses = {name: value for name, value in values.items() if name.endswith("loss")}
    cure = "Look for a division by zero, or the logarithm or root of zero or less."
    if not math.isfinite(losses["loss"]):
        terms = ", ".join(f"{name} {value:.4g}" for name, value in losses.items())
        raise _ModelFault(f"The loss is not finite ({terms}). {cure}")
    broken = [
        name
        for name, parameter in learner.model.named_parameters()
        if parameter.grad is not None and not parameter.grad.isfinite().all()
    ]
    # In float16, the first gradients overflow by design, until the scaler has found its range.
    if broken and not learner.scaler.is_enabled():
        raise _ModelFault(
            f"The loss is finite, but the gradients of these parameters are not. {cure}"
            + listing(broken)
        )
    return losses


def _require_gradients(model: GradingModel, reached: set[nn.Parameter]) -> None:
    """Raise if the loss reaches a parameter in no step, although it is meant to be trained."""
    # A model may well read only some of a backbone's layers.
    spare = {
        parameter
        for backbone in backbones(model)
        if not reached.isdisjoint(backbone.parameters())
        for parameter in backbone.parameters()
    }
    idle = [
        name
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and parameter not in reached and parameter not in spare
    ]
    if idle:
        raise _ModelFault(
            "These parameters get no gradient, so they would never learn. Use them in `grade`, "
            "with no detach() or no_grad() on the way to the loss. If that is meant, remove them "
            f"or call requires_grad_(False) on them.{listing(idle)}"
        )


def _lacking_views(eyes: Eyes) -> Eyes:
    """The same eyes, but the first lacks its first view, and the second has no other."""
    wanted = np.ones(eyes.rows.shape, bool)
    wanted[0, 0] = wanted[1:2, 1:] = False
    return eyes.with_views(wanted)


def _prediction_cases(run: RunSpec, eyes: Eyes) -> dict[str, Eyes]:
    """The kinds of batch that the run's predictions can meet, by their descriptions."""
    one = eyes.take(np.array([len(eyes) - 1]))
    cases = {f"a batch of size {len(eyes)}": eyes, "a batch of one eye": one}
    if len(run.views) > 1:
        cases["a batch that lacks some views"] = _lacking_views(eyes)
        last = np.arange(len(run.views)) == len(run.views) - 1
        cases["one eye that has only its last view"] = one.with_views(last[None])
    if len(run.views) < run.dataset.views:
        cases["one eye that lacks the model's view"] = one.with_views(np.zeros((1, 1), bool))
    return cases


def _predict(model: GradingModel, eyes: Eyes) -> Tensor:
    """Predict the eyes' probabilities, which must be sound."""
    torch.manual_seed(0)
    probabilities, embeddings = map(torch.from_numpy, infer(model, eyes, len(eyes), finite=False))
    if not (probabilities.isfinite().all() and embeddings.isfinite().all()):
        raise _ModelFault(
            "The probabilities or the embedding are not finite. Look for a division by zero, or "
            "the deviation of a single value."
        )
    if (probabilities < 0).any() or (probabilities.sum(dim=1) - 1).abs().max() > 1e-3:
        raise _ModelFault(
            "An eye's probabilities are negative, or do not add up to 1. Return "
            "Output.from_logits(logits, embedding), which takes the softmax over the grades."
        )
    return probabilities


def _require_same_after_loading(
    learner: GraderLearner, run: RunSpec, eyes: Eyes, folder: Path
) -> None:
    """Raise unless the model predicts the same from its folder, as the study's tables need."""
    record = {
        "run": run.id,
        "settings": run.settings,
        "dataset": run.dataset.name,
        "synthetic": True,
        "grades": run.dataset.grades,
        "training_eyes": len(eyes),
        "epoch": 1,
    }
    weights = {name: value.clone() for name, value in learner.model.state_dict().items()}
    save_model(folder, weights, [], record)
    before = _predict(learner.model, eyes)
    torch.manual_seed(1)  # Whatever the folder lacks must now start from other values.
    try:
        loaded = load_model(folder, [run.model.target])
    except FormatError as error:
        cause = error.__context__ or error
        raise _ModelFault(
            f"Its saved weights do not fit a new instance. Make every layer in __init__.\n{cause}"
        ) from None
    change = (_predict(learner.hardware.place(loaded), eyes) - before).abs().max()
    if change > _TOLERANCE:
        raise _ModelFault(
            f"Its probabilities change by up to {change:.2g}, so some of its state is not saved. "
            "Keep layers in an nn.ModuleList, and not in a list. Make other tensors, and values "
            "that change in training, an nn.Parameter or a buffer (register_buffer)."
        )


def _require_sound_output(model: GradingModel, eyes: int, output: object) -> None:
    """Raise unless a forward pass gave an `Output` with the shapes that training relies on."""
    if not isinstance(output, Output):
        raise _ModelFault(
            f"`grade` returned a {type(output).__name__}. Return "
            "Output.from_logits(logits, embedding)."
        )
    wanted = (eyes, model.context.grades)
    for name, tensor in {"logits": output.logits, "probabilities": output.probabilities}.items():
        if tensor.shape != wanted:
            raise _ModelFault(
                f"The {name} have the shape {tuple(tensor.shape)}, and must have {wanted}: a row "
                "for each eye, and a column for each of context.grades."
            )
    if output.embedding.ndim != 2 or len(output.embedding) != eyes:
        raise _ModelFault(
            f"The embedding has the shape {tuple(output.embedding.shape)}, and must have "
            f"({eyes}, any): one vector for each eye."
        )
    for name, value in {**output.losses, **output.statistics}.items():
        if not isinstance(value, Tensor) or value.ndim:
            raise _ModelFault(
                f"The output's '{name}' must be a tensor that holds one number, with no axes. "
                "Take its mean() over the eyes."
            )
    ends = (output.logits, *output.losses.values())
    if torch.is_grad_enabled() and not any(tensor.requires_grad for tensor in ends):
        raise _ModelFault(
            "No parameter gets a gradient, as neither the logits nor the losses depend on one. "
            "Look for detach(), no_grad() or a detour through NumPy in `grade`."
        )


def _shapes(batch: Batch, output: Output) -> dict[str, tuple[int, ...]]:
    lesions = batch.findings.lesions.position if batch.findings else None
    tensors = {
        "batch.images": batch.images,
        "batch.findings.lesions.position": lesions,
        "batch.masks": batch.masks,
        "logits": output.logits,
        "embedding": output.embedding,
    }
    return {name: tuple(tensor.shape) for name, tensor in tensors.items() if tensor is not None}
