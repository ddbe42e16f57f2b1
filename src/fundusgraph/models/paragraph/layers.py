"""The linear layer of the graph's nodes."""

from torch import nn


def node_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """Glorot's weights and a zero bias, as in graph attention networks.

    A lesion reaches the readout through five such layers and two gates. From torch's default start
    it arrives fainter than their biases, and the graph learns only whether there is some lesion.
    """
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer
