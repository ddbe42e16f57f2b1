"""Predicting grades for a set of eyes."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from fundusgraph.core.progress import Progress
from fundusgraph.data.eyes import Eyes, Indices
from fundusgraph.models import GradingModel
from fundusgraph.training.batches import evaluation_batches
from fundusgraph.training.memory import MicroBatcher
from fundusgraph.training.optimisation import DivergenceError


def grading_order(model: GradingModel, eyes: int) -> Indices:
    """The order in which to batch the eyes: a fixed shuffle if the model sets `reads_batch`."""
    return np.random.default_rng(0).permutation(eyes) if model.reads_batch else np.arange(eyes)


@torch.no_grad()
def infer(
    model: GradingModel, eyes: Eyes, batch_size: int, finite: bool = True
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Predict the eyes' probabilities (eyes, grades) and embeddings, in float32.

    Probabilities that are not finite raise an error, unless `finite` is false.
    """
    model.eval()
    if not len(eyes):
        return np.empty((0, model.context.grades), np.float32), np.empty((0, 0), np.float32)
    order = grading_order(model, len(eyes))
    eyes = eyes.take(order)
    batcher = MicroBatcher(batch_size)
    progress = Progress("Predicting", math.ceil(len(eyes) / batch_size))
    probabilities, embeddings = [], []
    for batch in evaluation_batches(eyes, batch_size, next(model.parameters()).device):
        for output in batcher.run(lambda parts: [model(part) for part in parts], batch):
            probabilities.append(output.probabilities.float().cpu().numpy())
            embeddings.append(output.embedding.float().cpu().numpy())
        progress.advance()
    if finite and not all(np.isfinite(part).all() for part in probabilities):
        raise DivergenceError(
            "The model's probabilities are not finite: training has diverged. "
            "Lower the recipe's learning_rate."
        )
    back = order.argsort()
    return np.concatenate(probabilities)[back], np.concatenate(embeddings)[back]
