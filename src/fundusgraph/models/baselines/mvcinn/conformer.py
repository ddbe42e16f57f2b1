"""The first two of the three stages of Conformer-B (Peng et al., ICCV 2021)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.weights import mismatch, read_weights
from fundusgraph.models.baselines.hybrid.blocks import Block, self_attention
from fundusgraph.models.baselines.hybrid.trunk import Trunk
from fundusgraph.models.baselines.mvcinn.layers import (
    GROUPS,
    Bottleneck,
    CoupledBlock,
    HeterogeneousConv,
)
from fundusgraph.study.recipe import BackboneSpec

_UNUSED = (*(f"conv_trans_{n}." for n in range(9, 13)), "conv_cls_head.", "trans_cls_head.")


class Conformer(Trunk):
    """Gives maps (n, 2 * channels, size / 8, size / 8) and tokens (n, 1 + (size / 16)^2, width).

    `trans_norm` is for the class token, after whatever blocks the caller adds.
    """

    def __init__(
        self,
        inputs: int,
        heterogeneous: bool,
        /,
        *,
        depths: Sequence[int] = (4, 4),
        stem_width: int = 64,
        channels: int = 384,
        width: int = 576,
        heads: int = 9,
        drop_rate: float = 0.2,
        drop_path_rate: float = 0.2,
    ) -> None:
        if len(depths) != 2 or min(depths) < 1:
            raise ValueError("depths must be two positive numbers")
        if channels < 1 or channels % (4 * GROUPS):
            raise ValueError(f"channels must be a multiple of {4 * GROUPS}")
        super().__init__(inputs, stem_width, width, drop_path_rate)
        self.channels, self.depth = 2 * channels, sum(depths)
        self._heterogeneous, self._heads, self._drop_rate = heterogeneous, heads, drop_rate
        self.conv_1 = Bottleneck(stem_width, channels, 1, heterogeneous)
        self.trans_1 = self._transformer(0)
        widths = [channels] * depths[0] + [2 * channels] * depths[1]
        for block in range(1, self.depth):
            strides = (2 if block == depths[0] else 1, 1)
            coupled = self._coupled(block, widths[block - 1], widths[block], strides)
            self.add_module(f"conv_trans_{block + 1}", coupled)
        self.cam_layer = f"conv_trans_{self.depth}.squeeze_block"
        self.trans_norm = nn.LayerNorm(width)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps, tokens = self.stem(images)
        (maps, _), tokens = self.conv_1(maps), self.trans_1(tokens)
        for block in range(1, self.depth):
            maps, tokens = self.get_submodule(f"conv_trans_{block + 1}")(maps, tokens)
        return maps, tokens

    def new_last_block(self) -> CoupledBlock:
        """A block to follow the trunk, which doubles the channels and divides the side by 4."""
        return self._coupled(self.depth, self.channels, 2 * self.channels, (2, 2))

    def _coupled(
        self, block: int, inputs: int, outputs: int, strides: tuple[int, int]
    ) -> CoupledBlock:
        return CoupledBlock(inputs, outputs, strides, self._heterogeneous, self._transformer(block))

    def _transformer(self, block: int) -> Block:
        attention = self_attention(self.width, self._heads, self._drop_rate)
        return Block(attention, self.width, self._drop_rate, self.drop_path(block))


def load_weights(trunk: Conformer, spec: BackboneSpec) -> None:
    """Load Conformer-B's ImageNet weights. Only its third stage and heads may be left over."""
    if spec.weights == "random":
        return
    if not (path := spec.weights_file):
        raise ConfigError(
            f"The pretrained weights of '{spec.name}' cannot be fetched. Download "
            "Conformer_base_patch16.pth from the model zoo of github.com/pengzhiliang/Conformer, "
            "and set the recipe's backbone.weights to that file; or set it to 'random'."
        )
    state = {k: v for k, v in read_weights(path).items() if not k.startswith(_UNUSED)}
    try:
        # Channels beyond RGB start at zero, so that they do not disturb what was learnt.
        extra = trunk.conv1.in_channels - 3
        state["conv1.weight"] = functional.pad(state["conv1.weight"], (0, 0, 0, 0, 0, extra))
        for name, module in trunk.named_modules():
            if isinstance(module, HeterogeneousConv):
                parts = split_kernel(state.pop(f"{name}.weight"))
                state[f"{name}.grouped.weight"], state[f"{name}.pointwise.weight"] = parts
        trunk.load_state_dict({"mean": trunk.mean, "std": trunk.std, **state})
    except (IndexError, KeyError, RuntimeError) as error:
        raise mismatch(path, spec.name, error) from None


def split_kernel(dense: Tensor) -> tuple[Tensor, Tensor]:
    """A 3 x 3 kernel (C, C, 3, 3) as the grouped and the pointwise one of `HeterogeneousConv`.

    Taps within a group are kept, and those between groups are summed. The two layers then agree
    wherever the input is flat.
    """
    group = torch.arange(len(dense)) // (len(dense) // GROUPS)
    within = group[:, None] == group
    across = dense.sum(dim=(2, 3)).masked_fill(within, 0)
    return dense[within].unflatten(0, (len(dense), -1)), across[..., None, None]
