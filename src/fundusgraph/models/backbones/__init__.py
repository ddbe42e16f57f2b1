"""Image encoders: any timm network, PVT v1, Vim, SE-BN-Inception and RETFound."""

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.base import Backbone, Features, StagedBackbone
from fundusgraph.models.backbones.names import OWN_NAMES, PVT_DEPTHS, RETFOUND, SE_BN_INCEPTION, VIM
from fundusgraph.models.backbones.pvt import build_pvt
from fundusgraph.models.backbones.retfound import RETFoundEncoder
from fundusgraph.models.backbones.se_inception import build_se_inception
from fundusgraph.models.backbones.timm_adapter import STAGED_KINDS, StagedTimmBackbone, TimmBackbone
from fundusgraph.models.backbones.vim import build_vim
from fundusgraph.study.specs import BackboneSpec

__all__ = ["Backbone", "Features", "StagedBackbone", "build_backbone", "build_staged_backbone"]


def build_backbone(spec: BackboneSpec, size: int) -> Backbone:
    backbone: Backbone
    if spec.name in PVT_DEPTHS:
        backbone = build_pvt(spec)
    elif spec.name == VIM:
        backbone = build_vim(spec)
    elif spec.name == SE_BN_INCEPTION:
        backbone = build_se_inception(spec)
    else:
        backbone = (RETFoundEncoder if spec.name == RETFOUND else TimmBackbone)(spec, size)
    backbone.set_normalisation(spec)
    return backbone


def build_staged_backbone(spec: BackboneSpec, size: int) -> StagedBackbone:
    if spec.name in PVT_DEPTHS:
        backbone = build_pvt(spec)
        backbone.set_normalisation(spec)
        return backbone
    if spec.name in OWN_NAMES:
        raise ConfigError(f"The backbone '{spec.name}' cannot be run in stages. {STAGED_KINDS}")
    return StagedTimmBackbone(spec, size)
