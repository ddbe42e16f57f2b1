import math
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from fundusgraph.models import scan
from fundusgraph.models.scan import initial_a_log, selective_scan, step_projection
from tests.stand_in_gpu import GPU, StandInGpu

KERNEL_MODULE = "mamba_ssm.ops.selective_scan_interface"


def inputs(length, width=3, state=2):
    torch.manual_seed(0)
    u, b, c = (torch.randn(2, size, length) for size in (width, state, state))
    return u, torch.rand_like(u) / 4, -torch.rand(width, state), b, c, torch.randn(width)


def closed_form(u, delta, a, b, c, d):
    """y_t = sum over s <= t of <c_t, exp(a (delta_(s+1) + ... + delta_t)) b_s> delta_s u_s."""
    elapsed = delta.cumsum(dim=2)
    gaps = (elapsed[..., :, None] - elapsed[..., None, :]).tril()
    decays = (gaps[:, :, None] * a[..., None, None]).exp().tril()
    return torch.einsum("ikt,iekts,iks,ies->iet", c, decays, b, delta * u) + d[:, None] * u


def step_by_step(u, delta, a, b, c, d):
    h, outputs = 0, []
    for u_t, delta_t, b_t, c_t in zip(
        *(tensor.unbind(2) for tensor in (u, delta, b, c)), strict=True
    ):
        h = (delta_t[..., None] * a).exp() * h + (delta_t * u_t)[..., None] * b_t[:, None]
        outputs.append((h * c_t[:, None]).sum(dim=2) + d * u_t)
    return torch.stack(outputs, dim=2)


def test_a_state_that_halves_at_each_step():
    ones = torch.ones(1, 1, 3)
    y = selective_scan(ones, ones, torch.tensor([[-math.log(2)]]), ones, ones)
    assert y.flatten().tolist() == pytest.approx([1, 1.5, 1.75])


@pytest.mark.parametrize("length", [1, 2, 3, 32, 70])
def test_values_and_gradients_equal_the_closed_form(length):
    given = [tensor.requires_grad_() for tensor in inputs(length)]
    y, expected = selective_scan(*given), closed_form(*given)
    torch.testing.assert_close(y, expected, rtol=1e-4, atol=1e-4)
    ours, theirs = (torch.autograd.grad(output.square().sum(), given) for output in (y, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("most_states", [1, 2**20], ids=["one by one", "together"])
@pytest.mark.parametrize("pace", [1e-4, 1, 1e4], ids=["never forgets", "usual", "forgets at once"])
def test_a_long_scan_equals_the_recurrence_in_float64(monkeypatch, pace, most_states):
    monkeypatch.setattr(scan, "_CPU_STATES", most_states)
    u, delta, *rest = inputs(197)
    given = [tensor.requires_grad_() for tensor in (u, pace * delta, *rest)]
    y, expected = selective_scan(*given), step_by_step(*(tensor.double() for tensor in given))
    weights = torch.randn_like(y)
    ours, theirs = (
        (output.float(), *torch.autograd.grad((output * weights).sum(), given))
        for output in (y, expected)
    )
    for found, wanted in zip(ours, theirs, strict=True):
        assert (found - wanted).abs().max() < 1e-5 * wanted.abs().max()


def test_the_operator_calls_grow_with_the_root_of_the_length_and_none_waits():
    def operators(length):
        with StandInGpu() as gpu:
            given = [tensor.to(GPU).requires_grad_() for tensor in inputs(length)]
            gpu.clear()
            selective_scan(*given).sum().backward()
        assert gpu.transfers == []
        return gpu.operators

    # Three recurrences, each with chunks of 10 and of 20 steps, and twice as many chunks.
    assert operators(800) - operators(200) == 3 * (2 * 10 + 20)


def test_autocast_leaves_the_recurrence_in_float32():
    given = inputs(40)
    with torch.autocast("cpu", torch.bfloat16):
        y = selective_scan(*given)
    assert torch.equal(y, selective_scan(*given))


def test_the_states_are_not_kept_for_the_backward_pass():
    given, kept = [tensor.requires_grad_() for tensor in inputs(128, width=32, state=16)], []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()), id):
        selective_scan(*given)
    assert sum(kept) < given[0].numel() * 16 / 2


@pytest.fixture
def find_kernel():
    """Without its cache, which would carry a stand-in over to other tests."""
    return scan._kernel_for.__wrapped__


def test_the_fused_kernel_is_chosen_only_on_cuda_and_if_installed(monkeypatch, find_kernel):
    monkeypatch.setitem(sys.modules, KERNEL_MODULE, SimpleNamespace(selective_scan_fn=closed_form))
    assert find_kernel(torch.device("cuda")) is closed_form
    assert find_kernel(torch.device("cpu")) is None
    monkeypatch.setitem(sys.modules, KERNEL_MODULE, None)
    assert find_kernel(torch.device("cuda")) is None


def test_the_fused_kernel_gets_the_order_and_types_that_it_demands(monkeypatch):
    def kernel(u, delta, a, b, c, d):
        assert {tensor.dtype for tensor in (u, delta, b, c)} == {torch.bfloat16}
        assert a.dtype == d.dtype == torch.float32
        return closed_form(*(tensor.float() for tensor in (u, delta, a, b, c, d)))

    u, *rest = inputs(5)
    plain = selective_scan(u, *rest)
    monkeypatch.setattr(scan, "_kernel_for", lambda device: kernel)
    fused = selective_scan(u.bfloat16(), *rest)
    assert not torch.equal(fused, plain)
    torch.testing.assert_close(fused, plain, rtol=0.03, atol=0.03)


def test_mambas_initial_values():
    torch.manual_seed(0)
    torch.testing.assert_close(initial_a_log(2, 3).exp(), torch.tensor([[1.0, 2, 3]] * 2))
    exponents = functional.softplus(step_projection(4, 4000).bias.detach()).log10()
    quartiles = exponents.quantile(torch.linspace(0, 1, 5))
    assert quartiles.tolist() == pytest.approx([-3, -2.5, -2, -1.5, -1], abs=0.06)
