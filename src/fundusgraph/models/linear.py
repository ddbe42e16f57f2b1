"""A linear layer for many tokens."""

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
