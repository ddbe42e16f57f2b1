"""Counting a model's parameters and multiply-adds, which are stored with its predictions."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.training.batches import evaluation_batches


def _attention(query: torch.Size, key: torch.Size, value: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


# torch's counter gives these no cost, though they are all of a transformer's attention on a CPU and
# on MPS. Each formula takes the arguments' shapes, and counts two operations for a multiply-add.
_FORMULAS: dict[object, Callable[..., int]] = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    torch.ops.aten._scaled_dot_product_attention_math_for_mps: _attention,
    torch.ops.aten.mv: lambda matrix, *_, **__: 2 * matrix.numel(),
}


def measure_size(model: nn.Module, eyes: Eyes) -> dict[str, int] | None:
    """Count a model's `parameters`, and its `multiply_adds` for one eye. None without an eye.

    The eye is the first of those with the most views. `eyes` must not have cached features, or a
    frozen backbone would cost nothing.
    """
    if not len(eyes):
        return None
    fullest = (eyes.rows != ABSENT).sum(axis=1).argmax(keepdims=True)
    (batch,) = evaluation_batches(eyes.take(fullest), 1, next(model.parameters()).device)
    return {
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "multiply_adds": count_multiply_adds(model, batch),
    }


@torch.no_grad()
def count_multiply_adds(model: nn.Module, *inputs: object) -> int:
    """The multiply-adds of the convolutions, matrix products and attention in a forward pass.

    The model is put in evaluation mode.
    """
    with ExitStack() as restore:
        # The fused kernels of nn.MultiheadAttention and nn.TransformerEncoder hide their products.
        mha = torch.backends.mha
        restore.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        # Without a graph, the counter fails on a layer whose input is a view of a trainable weight.
        for weight in model.parameters():
            restore.callback(weight.requires_grad_, weight.requires_grad)
            weight.requires_grad_(False)
        with FlopCounterMode(display=False, custom_mapping=_FORMULAS) as counter:
            model.eval()(*inputs)
    return counter.get_total_flops() // 2
