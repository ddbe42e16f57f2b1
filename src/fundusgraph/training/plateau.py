"""Whether training still makes headway, judged from its history alone.

Nothing is counted along the way, so a resumed run decides as an unbroken one does.
"""

import math

from fundusgraph.metrics.history import History
from fundusgraph.study.specs import Recipe


def flat_epochs(history: History, metric: str) -> list[int]:
    """For each epoch, how many have passed since the best so far: 0 if it beat all before it.

    Epochs are judged by the validation metric, or by the training loss where there is none.
    """
    name, sign = f"validation_{metric}", 1
    if all(epoch.get(name) is None for epoch in history):
        name, sign = "loss", -1
    best, flat, counts = -math.inf, 0, []
    for epoch in history:
        if (value := epoch.get(name)) is not None and sign * value > best:
            best, flat = sign * value, 0
        else:
            flat += 1
        counts.append(flat)
    return counts


def rate_drops(history: History, recipe: Recipe) -> int:
    """One for every `patience` flat epochs in a row."""
    counts = flat_epochs(history, recipe.select_by)
    return sum(flat > 0 and flat % recipe.patience == 0 for flat in counts)


def has_stalled(history: History, recipe: Recipe) -> bool:
    if not recipe.stop_after or not history:
        return False
    return flat_epochs(history, recipe.select_by)[-1] >= recipe.stop_after
