"""Mamba's selective scan (Gu and Dao, 2023), which Vim and SMVDR share."""

import importlib
import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

# The states of a whole sequence are N times larger than its input, so only this many steps
# exist at a time; the backward pass computes them again.
_CHUNK = 32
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

    with torch.autocast(u.device.type, enabled=False):
        by_step = [tensor.float().permute(2, 0, 1).contiguous() for tensor in (u, delta, b, c)]
        state = by_step[0].new_zeros(len(u), *a.shape)
        outputs = []
        for chunk in zip(*(tensor.split(_CHUNK) for tensor in by_step), strict=True):
            output, state = checkpoint(_scan_chunk, state, a.float(), *chunk, use_reentrant=False)
            outputs.append(output)
        y = torch.cat(outputs).permute(1, 2, 0)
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


def _scan_chunk(
    state: Tensor, a: Tensor, u: Tensor, delta: Tensor, b: Tensor, c: Tensor
) -> tuple[Tensor, Tensor]:
    """The outputs (steps, n, E) and the last state (n, E, N). Steps are the inputs' first axis."""
    decays = (delta[..., None] * a).exp()
    inputs = (delta * u)[..., None] * b[:, :, None]
    states = []
    for decay, added in zip(decays.unbind(), inputs.unbind(), strict=True):
        state = torch.addcmul(added, decay, state)
        states.append(state)
    return (torch.stack(states) @ c[..., None])[..., 0], state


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
