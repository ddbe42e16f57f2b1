"""Mamba's selective scan (Gu and Dao, 2023), which Vim and SMVDR share."""

import importlib
import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

# A sequence's states are N times larger than its input, so a few sequences are scanned at a time,
# with about this many values. A CPU wants them in its cache, and a GPU wants few, large kernels.
_CPU_STATES, _GPU_STATES = 2**20, 2**26
_STEP_RANGE = (1e-3, 1e-1)


def selective_scan(
    u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor | None = None
) -> Tensor:
    """y_t = <h_t, c_t> + d u_t, where h_t = exp(delta_t a) h_(t-1) + delta_t b_t u_t from h = 0.

    Shapes:
        u, delta, y: (n, E, L); delta is positive, and y has the type of u
        a:           (E, N), negative
        b, c:        (n, N, L)
        d:           (E,)
    """
    if kernel := _kernel_for(u.device):
        delta, b, c = (tensor.to(u.dtype) for tensor in (delta, b, c))
        return kernel(u, delta, a.float(), b, c, None if d is None else d.float())

    most = _CPU_STATES if u.is_cpu else _GPU_STATES
    count = min(len(u), math.ceil(u.numel() * a.shape[1] / most))
    with torch.autocast(u.device.type, enabled=False):
        rates = a.float().T.contiguous()
        parts = zip(*(tensor.tensor_split(count) for tensor in (u, delta, b, c)), strict=True)
        y = torch.cat([_Scan.apply(rates, *part) for part in parts], dim=1).permute(1, 2, 0)
        return (y if d is None else y + d[:, None] * u).to(u.dtype)


def mamba_scan(
    u: Tensor, x_proj: nn.Module, dt_proj: nn.Module, a_log: Tensor, d: Tensor | None = None
) -> Tensor:
    """`selective_scan` of u (n, E, L), with delta, b and c computed from u by Mamba's layers."""
    selected, state = x_proj(u.mT), a_log.shape[1]
    step, b, c = selected.tensor_split([-2 * state, -state], dim=2)
    delta = functional.softplus(dt_proj(step).float())
    return selective_scan(u, delta.mT, -a_log.exp(), b.mT, c.mT, d)


def initial_a_log(width: int, state: int) -> Tensor:
    """log(-a), of shape (width, state), such that every row of a is -1, ..., -state."""
    return torch.arange(1, state + 1, dtype=torch.float32).log().repeat(width, 1)


def step_projection(rank: int, width: int) -> nn.Linear:
    """The layer whose softplus is delta. Its bias starts the steps log-uniform in 0.001 to 0.1."""
    layer = nn.Linear(rank, width)
    steps = torch.empty(width).uniform_(*map(math.log, _STEP_RANGE)).exp()
    layer.bias = nn.Parameter(steps.expm1().log())
    return layer


class _Scan(torch.autograd.Function):
    """`selective_scan` without d, in float32. It takes a as (N, E), and gives y as (L, n, E).

    The states are not kept: the backward pass computes them again. Their gradients follow the same
    recurrence from the other end, g_t = exp(delta_(t+1) a) g_(t+1) + c_t dy_t.
    """

    @staticmethod
    def forward(ctx: Any, a: Tensor, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(a, *inputs)
        length = inputs[0].shape[2]
        # A scan makes two calls for each step of a chunk and one for each chunk. This makes fewest.
        ctx.chunk = math.ceil(math.sqrt(length / 2))
        u, delta, b, c = (_by_step(tensor, ctx.chunk) for tensor in inputs)
        h = _recur(b.mT * (delta * u), (delta * a).exp_(), ctx.chunk)
        return (c @ h)[:length, :, 0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, ...]:
        (a, *inputs), length, chunk = ctx.saved_tensors, len(d_y), ctx.chunk
        u, delta, b, c, d_y = (_by_step(t, chunk) for t in (*inputs, d_y.permute(1, 2, 0)))
        with torch.autocast(a.device.type, enabled=False):
            # One step more, as each gradient decays by the step after its own.
            x, decays = delta * u, (torch.cat([delta, delta[:1]]) * a).exp_()
            h = _recur(b.mT * x, decays[:-1], chunk)
            g = _recur(c.mT * d_y, decays[1:], chunk, reverse=True)
            d_x, d_b, d_c = b @ g, x @ g.mT, d_y @ h.mT
            # g becomes the gradient of delta a, and h, which is then spent, holds the products.
            g[0].zero_()
            g[1:].mul_(decays[1:-1]).mul_(h[:-1])
            d_delta = torch.mul(g, a, out=h).sum(dim=2, keepdim=True).addcmul_(d_x, u)
            d_a = torch.mul(g, delta, out=h).sum(dim=(0, 1))
        gradients = d_x * delta, d_delta, d_b, d_c
        return d_a, *(gradient[:length, :, 0].permute(1, 2, 0) for gradient in gradients)


def _by_step(tensor: Tensor, chunk: int) -> Tensor:
    """From (n, any, L) to float32 rows (steps, n, 1, any), with zeros that fill the last chunk."""
    count, width, length = tensor.shape
    rows = tensor.new_zeros(length + -length % chunk, count, 1, width, dtype=torch.float32)
    rows[:length, :, 0] = tensor.permute(2, 0, 1)
    return rows


def _recur(states: Tensor, decays: Tensor, chunk: int, reverse: bool = False) -> Tensor:
    """states[t] += decays[t] * states[t - 1] for each t in turn, in place; or from the other end.

    All chunks of steps run side by side: first from zero, to learn what each passes on to the next,
    and then from their true starts. Decays are only multiplied, so nothing can overflow.
    """
    order = slice(None, None, -1 if reverse else 1)
    inputs, decays = states.unflatten(0, (-1, chunk)), decays.unflatten(0, (-1, chunk))
    steps = [*zip(inputs.unbind(1), decays.unbind(1), strict=True)][order]
    ends = steps[0][0].clone()
    for added, decay in steps[1:]:
        torch.addcmul(added, decay, ends, out=ends)
    state = torch.zeros_like(ends)
    chunks = [*zip(state.unbind(), ends.unbind(), decays.prod(dim=1).unbind(), strict=True)][order]
    for (start, end, decay), (next_start, _, _) in pairwise(chunks):
        torch.addcmul(end, decay, start, out=next_start)
    for added, decay in steps:
        state = added.addcmul_(decay, state)
    return states


@cache
def _kernel_for(device: torch.device) -> Callable[..., Tensor] | None:
    """mamba_ssm's fused scan, which exists for CUDA only."""
    if device.type != "cuda":
        return None
    try:
        module = importlib.import_module("mamba_ssm.ops.selective_scan_interface")
    except ImportError:
        return None
    kernel: Callable[..., Tensor] = module.selective_scan_fn
    return kernel
