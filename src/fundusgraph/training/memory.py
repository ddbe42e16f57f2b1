"""Splitting a batch that does not fit the GPU."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

import torch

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

    def run(self, work: Callable[[list[Batch]], T], batch: Batch) -> T:
        """`work` gets the parts of one batch, and must be safe to start over."""
        while True:
            count = math.ceil(len(batch) / self.size)
            edges = [math.ceil(len(batch) * part / count) for part in range(count + 1)]
            try:
                return work([batch[start:stop] for start, stop in pairwise(edges)])
            except torch.OutOfMemoryError:
                pass  # Its traceback holds the failed attempt's tensors until this block is left.
            if edges[1] == 1:
                raise TrainingError(
                    "A single eye does not fit the GPU's memory. Lower the recipe's "
                    "preparation.size, choose a smaller backbone, or free the GPU."
                )
            self.size = math.ceil(edges[1] / 2)
            torch.cuda.empty_cache()
            say(f"Out of GPU memory: going on with {self.size} eyes at a time.")


@contextmanager
def explain_lack_of_memory(message: str = _TOO_LARGE) -> Iterator[None]:
    """For what splitting a batch cannot shrink: weights, the optimiser and the batch's pixels."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise TrainingError(message) from None
