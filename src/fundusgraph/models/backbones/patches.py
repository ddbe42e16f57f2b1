"""A frozen vision transformer, as a source of features for each patch of the retina."""

from collections.abc import Sequence

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import NON_TIMM_NAMES
from fundusgraph.models.backbones.timm_adapter import TimmBackbone
from fundusgraph.models.layers import TokenLinear
from fundusgraph.study.recipe import BackboneSpec

# A patch is retina if this share of its pixels is brighter than the surround.
_LEAST_LIT, _SURROUND = 0.4, 4 / 255


class PatchEncoder(TimmBackbone):
    """A frozen ViT that joins the outputs of the blocks in `layers`, which count from 1.

    Only patches of retina enter the transformer, so neither its cost nor its features depend on
    the camera's black surround.
    """

    def __init__(self, spec: BackboneSpec, size: int, layers: Sequence[int]) -> None:
        refusal = ConfigError(
            f"The backbone '{spec.name}' is not a plain vision transformer of {max(layers)} blocks "
            "or more. Set the recipe's backbone.name to one, such as "
            "vit_small_patch14_dinov2.lvd142m, or lower the model's 'layers'."
        )
        if spec.name in NON_TIMM_NAMES:
            raise refusal
        super().__init__(spec, size)
        if type(self.net) is not VisionTransformer or len(self.net.blocks) < max(layers):
            raise refusal
        self.net.blocks = self.net.blocks[: max(layers)]
        self.layers = tuple(layers)
        self.cam_layer = None  # Its features are computed once, without a gradient.
        self.patch: tuple[int, int] = self.net.patch_embed.patch_size
        self.width = self.net.embed_dim * len(layers)
        self.requires_grad_(False)
        for layer in (module for module in self.net.blocks.modules() if type(module) is nn.Linear):
            layer.__class__ = TokenLinear

    def _check(self, size: int) -> None:
        """Skip the trial pass: timm builds a transformer for its picture's size."""

    def patches(self, images: Tensor) -> Tensor:
        """Encode (n, 3, size, size) to (n, rows, columns, width), with zeros off the retina.

        They are float16, as the cache stores them, so that a cached and a fresh grade agree.
        Cached ones, which a batch holds as (n, width, rows, columns), are passed through.
        """
        if images.shape[1] == self.width:
            return images.permute(0, 2, 3, 1)
        self.eval()
        with torch.autocast(images.device.type, enabled=False):
            return torch.stack([self._upright(image) for image in images.float()])

    def _upright(self, image: Tensor) -> Tensor:
        """Encode with the bright side on the right, so that a mirror image gets the same grade."""
        green = image[1]
        lit = green[green > _SURROUND]
        bright = (green - lit.mean()).clamp_min(0).square().sum(dim=0).nan_to_num()
        if bright @ torch.linspace(-1, 1, len(bright), device=image.device) < 0:
            return self._encoded(image.flip(2)).flip(1)
        return self._encoded(image)

    def _encoded(self, image: Tensor) -> Tensor:
        net, prefix = self.net, self.net.num_prefix_tokens
        lit = (image.amax(dim=0, keepdim=True) > _SURROUND).float()
        retina = functional.avg_pool2d(lit, self.patch)[0] >= _LEAST_LIT
        tokens = net.norm_pre(net._pos_embed(net.patch_embed(self.normalise(image[None]))))
        tokens = torch.cat([tokens[:, :prefix], tokens[:, prefix:][:, retina.flatten()]], dim=1)
        kept = []
        for number, block in enumerate(net.blocks, 1):
            tokens = block(tokens)
            if number in self.layers:
                kept.append(functional.layer_norm(tokens[0, prefix:], tokens.shape[2:]))
        features = image.new_zeros(*retina.shape, self.width, dtype=torch.float16)
        features[retina] = torch.cat(kept, dim=1).half()
        return features


def frozen_encoder(model: nn.Module) -> PatchEncoder | None:
    """The model's frozen transformer, if it has one. Its features can be cached."""
    return next((module for module in model.modules() if isinstance(module, PatchEncoder)), None)


def on_retina(features: Tensor) -> Tensor:
    """Which patches of `PatchEncoder.patches` are retina."""
    # Eight normalised features are never all zero by chance, and the rest need not be read.
    return features[..., :8].ne(0).any(dim=-1)
