"""A plain vision transformer as a staged backbone."""

from itertools import pairwise

from timm.models import is_model_in_modules
from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import RETFOUND, Features, StagedBackbone
from fundusgraph.models.backbones.timm_adapter import STAGED_KINDS, STAGES, TimmBackbone


def is_plain_vit(name: str) -> bool:
    """Whether the backbone is RETFound or one of timm's `vision_transformer` models."""
    return name == RETFOUND or is_model_in_modules(name, ["vision_transformer"])


class StagedViT(StagedBackbone):
    """A plain ViT in four stages, each a quarter of its blocks, with one grid and width.

    Class and register tokens come before the patches, as `Features` has them.
    """

    def __init__(self, whole: TimmBackbone, name: str) -> None:
        super().__init__(whole.mean.flatten().tolist(), whole.std.flatten().tolist())
        self.net, self.width = whole.net, whole.width
        if (depth := len(self.net.blocks)) < STAGES:
            raise ConfigError(
                f"The backbone '{name}' has {depth} blocks, too few for {STAGES} stages. "
                + STAGED_KINDS
            )
        self.channels = (self.net.embed_dim,) * STAGES
        self.cam_layer, self.last_block = whole.cam_layer, f"net.blocks.{depth - 1}"
        self.pools_class_token = self.net.global_pool == "token"
        self._bounds = list(pairwise(depth * n // STAGES for n in range(STAGES + 1)))

    def stem(self, images: Tensor) -> Features:
        net = self.net
        tokens = net.norm_pre(net._pos_embed(net.patch_embed(self.normalise(images))))
        return Features(tokens, net.patch_embed.dynamic_feat_size(images.shape[2:]))

    def stage(self, index: int, features: Features) -> Features:
        return features._replace(
            tokens=self.net.blocks[slice(*self._bounds[index])](features.tokens)
        )

    def pool(self, features: Features) -> Tensor:
        return self.net.forward_head(self.net.norm(features.tokens), pre_logits=True)

    def first_stages(self, count: int) -> list[nn.Module]:
        """The embeddings, and the blocks of the first `count` stages."""
        net = self.net
        learnt_tokens = nn.ParameterList(net.parameters(recurse=False))
        blocks = net.blocks[: self._bounds[count - 1][1]]
        return [learnt_tokens, net.patch_embed, net.norm_pre, *blocks]
