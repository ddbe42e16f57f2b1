"""RETFound (Zhou et al., Nature 2023): a ViT-L, pretrained on fundus photographs by masking."""

from dataclasses import replace
from pathlib import Path

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.vision_transformer import checkpoint_filter_fn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.timm_adapter import TimmBackbone
from fundusgraph.models.backbones.weights import mismatch, read_weights
from fundusgraph.study.recipe import BackboneSpec

HOW_TO_OBTAIN = (
    "RETFound's weights are given on request: fill in the form at "
    "https://huggingface.co/YukunZhou/RETFound_mae_natureCFP, download RETFound_mae_natureCFP.pth, "
    "and put it where the recipe's backbone.weights says."
)

_PRETRAINING_ONLY = ("decoder", "mask_token", "norm.")


class RETFoundEncoder(TimmBackbone):
    """RETFound's ViT-L, pooled by the patches' mean and a LayerNorm that the checkpoint lacks."""

    def __init__(self, spec: BackboneSpec, size: int) -> None:
        file = spec.weights_file
        if spec.weights != "random" and not (file and file.is_file()):
            cause = f"{file} does not exist" if file else "backbone.weights names no file"
            raise ConfigError(f"The backbone '{spec.name}': {cause}. {HOW_TO_OBTAIN}")
        options = {"global_pool": "avg", **spec.options}
        vit = replace(spec, name="vit_large_patch16_224", weights="random", options=options)
        super().__init__(vit, size)
        # timm's own ViT-L expects another range.
        self.mean = torch.tensor(IMAGENET_DEFAULT_MEAN)[:, None, None]
        self.std = torch.tensor(IMAGENET_DEFAULT_STD)[:, None, None]
        if file:
            self._load(file, spec.name)

    def _load(self, path: Path, name: str) -> None:
        """Load the checkpoint. One with a classifier is refused, as it must be another ViT-L's."""
        # Dropped first, as timm's filter takes any file with a mask token for DINOv2's.
        state = {k: v for k, v in read_weights(path).items() if not k.startswith(_PRETRAINING_ONLY)}
        fresh = self.net.fc_norm.state_dict(prefix="fc_norm.")
        try:
            self.net.load_state_dict({**fresh, **checkpoint_filter_fn(state, self.net)})
        except (AssertionError, KeyError, RuntimeError, ValueError) as error:
            raise mismatch(path, name, error) from None
