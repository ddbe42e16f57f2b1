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
    if spec.name in PVT_DEPTHS:
        return build_pvt(spec)
    if spec.name == VIM:
        return build_vim(spec)
    if spec.name == SE_BN_INCEPTION:
        return build_se_inception(spec)
    return RETFoundEncoder(spec, size) if spec.name == RETFOUND else TimmBackbone(spec, size)


def build_staged_backbone(spec: BackboneSpec, size: int) -> StagedBackbone:
    if spec.name in PVT_DEPTHS:
        return build_pvt(spec)
    if spec.name in OWN_NAMES:
        raise ConfigError(f"The backbone '{spec.name}' cannot be run in stages. {STAGED_KINDS}")
    return StagedTimmBackbone(spec, size)
