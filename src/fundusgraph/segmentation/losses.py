"""Losses on logits (n, structures, height, width).

Targets have the same shape and run from 0 to 1. NaN marks a pixel whose truth is not known.
"""

from torch import Tensor
from torch.nn import functional

_FOCAL_ALPHA = 0.25


def segmentation_loss(name: str, logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    known = ~targets.isnan()
    logits, targets = logits.float(), targets.nan_to_num()
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none") * known
    p = logits.sigmoid() * known
    if name == "bce_mse":
        return (entropy + (p - targets) ** 2).mean()
    if name == "focal_dice":
        wrong = (p + targets - 2 * p * targets).clamp_min(1e-12)
        alpha = _FOCAL_ALPHA * targets + (1 - _FOCAL_ALPHA) * (1 - targets)
        return (alpha * wrong**gamma * entropy).mean() + _dice(p * targets, p + targets, (2, 3))
    # Over the batch, as most patches lack most structures. With squares, a soft target is its own
    # best answer, so this serves for a heat map too.
    return entropy.mean() + _dice(p * targets, p**2 + targets**2, (0, 2, 3))


def _dice(overlap: Tensor, total: Tensor, over: tuple[int, ...]) -> Tensor:
    return 1 - ((2 * overlap.sum(over) + 1) / (total.sum(over) + 1)).mean()
