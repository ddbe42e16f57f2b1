import pytest
import torch

from fundusgraph.models.layers import attend


def direct(q, kv, heads, bias):
    k, v = kv.chunk(2, dim=2)
    parts = zip(*(tensor.chunk(heads, dim=2) for tensor in (q, k, v)), strict=True)
    read = [(q @ k.mT / q.shape[2] ** 0.5 + bias).softmax(dim=2) @ v for q, k, v in parts]
    return torch.cat(read, dim=2)


@pytest.mark.parametrize("mask", ["none", "boolean", "bias"])
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_values_and_gradients_are_those_of_a_softmax_for_each_head(mask, dtype, error):
    torch.manual_seed(0)
    q, kv = (torch.randn(2, n, width).to(dtype).requires_grad_() for n, width in ((3, 8), (5, 16)))
    bias = torch.randn(3, 5).to(dtype) if mask == "bias" else torch.zeros(3, 5)
    if mask == "boolean":
        bias[:, 3:] = -torch.inf
    allowed = {"none": None, "boolean": bias == 0, "bias": bias}[mask]
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        read = attend(q, kv, 2, allowed)
    expected = direct(q.float(), kv.float(), 2, bias.float())
    assert read.dtype == dtype
    torch.testing.assert_close(read.float(), expected, atol=error, rtol=error)
    found, wanted = (torch.autograd.grad(output.sum(), (q, kv)) for output in (read, expected))
    torch.testing.assert_close(found, wanted, atol=error, rtol=error)
