"""Image encoders: any timm network, PVT v1, Vim, SE-BN-Inception, RETFound and a patch pyramid."""

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import (
    NON_TIMM_NAMES,
    PVT_DEPTHS,
    PYRAMID,
    RETFOUND,
    SE_BN_INCEPTION,
    VIM,
    Backbone,
    Features,
    StagedBackbone,
)
from fundusgraph.models.backbones.pvt import build_pvt
from fundusgraph.models.backbones.pyramid import PatchPyramid
from fundusgraph.models.backbones.retfound import RETFoundEncoder
from fundusgraph.models.backbones.se_inception import build_se_inception
from fundusgraph.models.backbones.staged_vit import StagedViT, is_plain_vit
from fundusgraph.models.backbones.timm_adapter import (
    STAGED_KINDS,
    MapTimmBackbone,
    StagedTimmBackbone,
    TimmBackbone,
)
from fundusgraph.models.backbones.vim import build_vim
from fundusgraph.study.recipe import BackboneSpec

__all__ = [
    "Backbone",
    "Features",
    "StagedBackbone",
    "build_backbone",
    "build_map_backbone",
    "build_staged_backbone",
]


def build_backbone(spec: BackboneSpec, size: int) -> Backbone:
    """Build an image encoder, which maps RGB images in [0, 1] to vectors of its `width`.

    Args:
        spec: The recipe's backbone: its name, weights and options.
        size: The side of the images, in pixels.

    Example:
        >>> backbone = build_backbone(BackboneSpec("resnet18", weights="random"), 224)
        >>> backbone(torch.rand(2, 3, 224, 224)).shape
        torch.Size([2, 512])
    """
    backbone: Backbone
    if spec.name in (*PVT_DEPTHS, PYRAMID):
        backbone = build_staged_backbone(spec, size)
    elif spec.name == VIM:
        backbone = build_vim(spec)
    elif spec.name == SE_BN_INCEPTION:
        backbone = build_se_inception(spec)
    else:
        backbone = _build_timm(spec, size)
    backbone.set_normalisation(spec)
    return backbone


def build_staged_backbone(spec: BackboneSpec, size: int) -> StagedBackbone:
    """Build an encoder that can be run one stage at a time, as the graph models need."""
    backbone: StagedBackbone
    if spec.name in PVT_DEPTHS:
        backbone = build_pvt(spec)
    elif spec.name == PYRAMID:
        backbone = PatchPyramid(spec, size, **spec.options)
    elif is_plain_vit(spec.name):
        backbone = StagedViT(_build_timm(spec, size), spec.name)
    elif spec.name in NON_TIMM_NAMES:
        raise ConfigError(f"The backbone '{spec.name}' cannot be run in stages. {STAGED_KINDS}")
    else:
        backbone = StagedTimmBackbone(spec, size)
    backbone.set_normalisation(spec)
    return backbone


def build_map_backbone(spec: BackboneSpec, size: int) -> MapTimmBackbone | PatchPyramid:
    """Build an encoder that gives its `last_map`, of `map_width` channels."""
    if spec.name == PYRAMID:
        return PatchPyramid(spec, size, **spec.options)
    return MapTimmBackbone(spec, size)


def _build_timm(spec: BackboneSpec, size: int) -> TimmBackbone:
    return (RETFoundEncoder if spec.name == RETFOUND else TimmBackbone)(spec, size)
