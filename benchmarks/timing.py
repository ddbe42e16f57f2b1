"""Timing two pieces of work against each other."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from fundusgraph.core.progress import Progress


@dataclass(frozen=True)
class Comparison:
    """`ratio` is the median over the rounds of the first's time over the second's."""

    ratio: float
    quartiles: tuple[float, float]
    seconds: tuple[float, float]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_memory_mb() -> int:
    # macOS counts bytes, and Linux kibibytes.
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)


def compare(
    name: str, first: Callable[[], object], second: Callable[[], object], rounds: int, warm_up: int
) -> Comparison:
    """Each goes first in turn, so that a drift in the machine's speed favours neither."""
    progress = Progress(name, warm_up + rounds)
    pairs = []
    for turn in range(warm_up + rounds):
        if turn % 2:
            other, one = timed(second), timed(first)
        else:
            one, other = timed(first), timed(second)
        pairs.append((one, other))
        progress.advance()
    del pairs[:warm_up]
    low, ratio, high = statistics.quantiles([one / other for one, other in pairs])
    ones, others = zip(*pairs, strict=True)
    return Comparison(ratio, (low, high), (statistics.median(ones), statistics.median(others)))
