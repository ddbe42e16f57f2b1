"""Pre-norm transformer blocks, and their initialisation."""

from typing import TypeVar

from timm.layers import Attention, DropPath, Mlp
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)


def initialised(network: Module) -> Module:
    """Initialise as in Conformer: small normal weights for linear layers, He's for convolutions."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        elif isinstance(layer, nn.Linear):
            nn.init.trunc_normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


class Block(nn.Module):
    """x += mixer(LN x), then x += MLP(LN x), on tokens (n, N, width)."""

    def __init__(self, mixer: nn.Module, width: int, dropout: float, drop_path: float) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = mixer
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = initialised(Mlp(width, 4 * width, drop=dropout))
        self.drop_path = DropPath(drop_path)

    def forward(self, tokens: Tensor, *for_mixer: Tensor) -> Tensor:
        tokens = tokens + self.drop_path(self.attn(self.norm1(tokens), *for_mixer))
        return tokens + self.drop_path(self.mlp(self.norm2(tokens)))


def self_attention(width: int, heads: int, dropout: float = 0.0) -> nn.Module:
    """Multi-head self-attention, whose optional second argument masks the keys."""
    if heads < 1 or width % heads:
        raise ValueError("heads must divide width")
    return initialised(Attention(width, heads, qkv_bias=True, proj_drop=dropout))
