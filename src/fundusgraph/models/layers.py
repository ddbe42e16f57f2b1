"""Small layers that several models share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class TokenLinear(nn.Linear):
    """`nn.Linear`, computed as a 1x1 convolution where that is faster.

    On a CPU, torch gives float32 matrix products to MKL and convolutions to oneDNN. On AMD
    processors the second is up to twice as fast.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu or torch.is_autocast_enabled("cpu") or not input.numel():
            return super().forward(input)
        pixels = input.reshape(len(input), -1, 1, self.in_features).permute(0, 3, 1, 2)
        result = functional.conv2d(pixels, self.weight[:, :, None, None], self.bias)
        return result.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)


def attend(q: Tensor, kv: Tensor, heads: int, allowed: Tensor | None = None) -> Tensor:
    """Multi-head attention on projected inputs.

    `q` is (n, queries, width), as is the result. `kv` is (n, keys, 2 * width), keys first.
    """
    q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (q, *kv.chunk(2, dim=2)))
    if q.is_cpu and q.dtype == torch.bfloat16:
        # On a CPU, torch's kernel takes up to six times as long in bfloat16 as in float32.
        mask = allowed.float() if allowed is not None and allowed.is_floating_point() else allowed
        with torch.autocast("cpu", enabled=False):
            read = functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), mask)
        read = read.to(q.dtype)
    else:
        read = functional.scaled_dot_product_attention(q, k, v, allowed)
    return read.transpose(1, 2).flatten(2)


def node_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """A linear layer with Glorot's weights and a zero bias, as in graph attention networks.

    A lesion reaches the readout through five such layers and two gates. From torch's default start
    it arrives fainter than their biases, and the graph learns only whether there is some lesion.
    """
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def normalised_adjacency(edges: Tensor) -> Tensor:
    """The propagation matrix of a graph convolution (Kipf and Welling, ICLR 2017).

    D^-1/2 A D^-1/2, where A = edges + I and D holds A's row sums. `edges` is (nodes, nodes).
    """
    adjacency = edges + torch.eye(len(edges), device=edges.device)
    scale = adjacency.sum(dim=1).rsqrt()
    return scale[:, None] * adjacency * scale
