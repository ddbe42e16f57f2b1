"""Image encoders: any timm network, and PVT v1."""

from fundusgraph.models.backbones.base import Backbone, Features, StagedBackbone
from fundusgraph.models.backbones.pvt import PVT_DEPTHS, build_pvt
from fundusgraph.models.backbones.timm_adapter import StagedTimmBackbone, TimmBackbone
from fundusgraph.study.specs import BackboneSpec

__all__ = ["Backbone", "Features", "StagedBackbone", "build_backbone", "build_staged_backbone"]


def build_backbone(spec: BackboneSpec, size: int) -> Backbone:
    return build_pvt(spec) if spec.name in PVT_DEPTHS else TimmBackbone(spec, size)


def build_staged_backbone(spec: BackboneSpec, size: int) -> StagedBackbone:
    return build_pvt(spec) if spec.name in PVT_DEPTHS else StagedTimmBackbone(spec, size)
