"""Micro-batching: splitting a batch that does not fit the GPU."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor

from fundusgraph.core.errors import TrainingError
from fundusgraph.core.progress import say
from fundusgraph.models import Batch

T = TypeVar("T")

_TOO_LARGE = (
    "The network, its optimiser and one batch of pictures do not fit the GPU's memory. "
    "Lower the recipe's batch_size, choose a smaller backbone, or free the GPU."
)


class MicroBatcher:
    """Cuts batches into parts of at most `size` eyes, and halves that when memory runs out."""

    def __init__(self, size: int) -> None:
        self.size = size

    def cut(self, batch: Batch) -> list[Batch]:
        """Split the batch into micro-batches of nearly equal size."""
        count = math.ceil(len(batch) / self.size)
        edges = [math.ceil(len(batch) * part / count) for part in range(count + 1)]
        return [batch[start:stop] for start, stop in pairwise(edges)]

    def run(self, work: Callable[[list[Batch]], T], batch: Batch) -> T:
        """Call `work` on the micro-batches, and again on smaller ones if memory runs out."""
        while True:
            parts = self.cut(batch)
            try:
                return work(parts)
            except torch.OutOfMemoryError:
                pass  # Its traceback holds the failed attempt's tensors until this block is left.
            if len(parts[0]) == 1:
                raise TrainingError(
                    "A single eye does not fit the GPU's memory. Lower the recipe's "
                    "preparation.size, choose a smaller backbone, or free the GPU."
                )
            self.size = math.ceil(len(parts[0]) / 2)
            torch.cuda.empty_cache()
            say(f"Out of GPU memory: going on with {self.size} eyes at a time.")


def backward_in_parts(
    forward: Callable[[Batch], Tensor],
    parts: list[Batch],
    losses: Callable[[Tensor], dict[str, Tensor]],
    scaler: torch.GradScaler,
) -> dict[str, Tensor]:
    """Backpropagate losses that compare all eyes of a batch, such as a contrastive one.

    With several micro-batches, each passes forward twice with the same random draws: first without
    a graph, to get the gradient at its outputs, and then to carry that gradient back.
    """
    if len(parts) == 1:
        outputs = forward(parts[0])
    else:
        device = parts[0].images.device
        with torch.no_grad(), torch.random.fork_rng([] if device.type == "cpu" else [device]):
            outputs = torch.cat([forward(part) for part in parts])
        outputs.requires_grad_()
    terms = losses(outputs)
    scaler.scale(torch.stack([*terms.values()]).sum()).backward()
    if len(parts) > 1:
        assert outputs.grad is not None
        for part, gradient in zip(parts, outputs.grad.split([*map(len, parts)]), strict=True):
            forward(part).backward(gradient)
    return {name: value.detach() for name, value in terms.items()}


@contextmanager
def explain_lack_of_memory(message: str = _TOO_LARGE) -> Iterator[None]:
    """Turn running out of GPU memory into a `TrainingError` with `message`."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise TrainingError(message) from None
