"""Published weights that expect other inputs than their timm architecture does."""

from fundusgraph.core.progress import say
from fundusgraph.models.backbones.weights import read_weights
from fundusgraph.study.specs import BackboneSpec

# From the README of justinengelmann/RETFound_Green.
_GREEN = BackboneSpec("vit_small_patch14_reg4_dinov2", mean=0.5, std=0.5, pooling="avg")
# It was trained at 392 px, and DINOv2 itself at 518.
_GREEN_PATCHES = (392 // 14) ** 2


def with_known_layout(spec: BackboneSpec) -> BackboneSpec:
    """With the normalisation and pooling of its weights file, unless the recipe gives its own."""
    filled = spec.or_inputs_of(_GREEN)
    if filled == spec or spec.name.partition(".")[0] != _GREEN.name or not spec.weights_file:
        return spec
    positions = read_weights(spec.weights_file).get("pos_embed")
    if positions is None or positions.shape[1:2] != (_GREEN_PATCHES,):
        return spec
    say(
        f"{spec.weights_file} has RETFound-Green's layout, and is used with mean {filled.mean}, "
        f"std {filled.std} and pooling {filled.pooling}."
    )
    return filled
