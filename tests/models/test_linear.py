import pytest
import torch
from torch.nn import functional

from fundusgraph.models.layers import TokenLinear


@pytest.mark.parametrize("shape", [(5, 6), (3, 7, 6), (2, 3, 4, 6), (0, 7, 6)])
def test_it_gives_the_values_and_gradients_of_a_linear_layer(shape):
    torch.manual_seed(0)
    layer, tokens = TokenLinear(6, 4), torch.randn(shape, requires_grad=True)
    results = [layer(tokens), functional.linear(tokens, layer.weight, layer.bias)]
    torch.testing.assert_close(*results)
    inputs = (tokens, layer.weight, layer.bias)
    torch.testing.assert_close(*(torch.autograd.grad(r.square().sum(), inputs) for r in results))
