"""The network that all views share."""

from collections.abc import Sequence

from torch import Tensor, nn

from fundusgraph.models.baselines.hybrid.blocks import Block, self_attention
from fundusgraph.models.baselines.hybrid.trunk import Trunk
from fundusgraph.models.baselines.smvdr.mixers import SpatialMixer


class MambaTrunk(Trunk):
    """From RGB and a mask (n, 4, size, size) to tokens (n, 1 + (size / 16)^2, width).

    `depths` counts the Mamba blocks, then the attention blocks that follow them.
    """

    def __init__(
        self,
        *,
        depths: Sequence[int] = (5, 3),
        stem_width: int = 64,
        width: int = 576,
        heads: int = 9,
        drop_rate: float = 0.1,
        drop_path_rate: float = 0.1,
    ) -> None:
        if len(depths) != 2 or min(depths) < 1:
            raise ValueError("depths must be two positive numbers")
        super().__init__(4, stem_width, width, drop_path_rate)
        self._heads, self._drop_rate = heads, drop_rate
        mixers: list[nn.Module] = [SpatialMixer(width) for _ in range(depths[0])]
        mixers += [self_attention(width, heads) for _ in range(depths[1])]
        self.blocks = nn.Sequential(*map(self._block, mixers, range(len(mixers))))

    def forward(self, images: Tensor) -> Tensor:
        return self.blocks(self.stem(images)[1])

    def new_last_block(self) -> Block:
        """An attention block to follow the trunk."""
        return self._block(self_attention(self.width, self._heads), len(self.blocks))

    def _block(self, mixer: nn.Module, index: int) -> Block:
        return Block(mixer, self.width, self._drop_rate, self.drop_path(index))
