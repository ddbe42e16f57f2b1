"""Reading files of pretrained weights, without running any code that they may hold."""

import pickle
import re
from argparse import Namespace
from pathlib import Path
from urllib.parse import urlparse

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.progress import say
from fundusgraph.models.backbones.base import Backbone
from fundusgraph.study.recipe import BackboneSpec

FETCH_BY_HAND = (
    "Download them on a machine that can, and set the recipe's backbone.weights to that file "
    "(for a compared method, in its entry's method_recipe); or set it to 'random' to train "
    "without them."
)
# From the README of justinengelmann/RETFound_Green.
_GREEN = BackboneSpec("vit_small_patch14_reg4_dinov2", mean=0.5, std=0.5, pooling="avg")
# It was trained at 392 px, and DINOv2 itself at 518.
_GREEN_PATCHES = (392 // 14) ** 2


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read a state dict from a safetensors or PyTorch file, bare or under one of the usual keys."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        # Published checkpoints often carry their training script's arguments.
        with torch.serialization.safe_globals([Namespace]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, IndexError, KeyError, RuntimeError, SafetensorError) as error:
        raise ConfigError(f"{path} cannot be read as weights ({error}). Fetch it again.") from None
    except pickle.UnpicklingError:
        content = None
    for key in ("model", "state_dict"):
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            content = content[key]
    teacher = isinstance(content, dict) and isinstance(content.get("teacher"), dict)
    if teacher:
        content = content["teacher"]
    if not isinstance(content, dict) or not all(isinstance(v, Tensor) for v in content.values()):
        raise ConfigError(
            f"{path} does not hold plain tensors, and nothing else is unpickled. "
            "Save the network's state_dict as a safetensors file."
        )
    state = {name.removeprefix("module."): tensor for name, tensor in content.items()}
    return _dinov2_backbone(state) if teacher else state


def _dinov2_backbone(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """The backbone of a DINOv2 teacher network, without its heads or its chunks of blocks."""
    return {
        re.sub(r"^blocks\.\d+\.(?=\d)", "blocks.", name.removeprefix("backbone.")): tensor
        for name, tensor in state.items()
        if not name.startswith(("dino_head.", "ibot_head.", "head."))
    }


def load_headless(net: Backbone, path: Path, name: str) -> None:
    """Load a file that holds all the network's tensors, and at most a `head` beside them."""
    state = {k: v for k, v in read_weights(path).items() if not k.startswith("head.")}
    try:
        net.load_state_dict({"mean": net.mean, "std": net.std, **state})
    except RuntimeError as error:
        raise mismatch(path, name, error) from None


def kept_copy(url: str) -> Path:
    """Where torch keeps what it fetches from `url`."""
    return Path(torch.hub.get_dir()) / "checkpoints" / Path(urlparse(url).path).name


def mismatch(path: Path | str, network: str, error: Exception) -> ConfigError:
    """The error for weights that do not fit a backbone."""
    cause = " ".join(str(error).split())[:300]
    return ConfigError(
        f"{path} does not fit the backbone '{network}' ({cause}). Correct the recipe's "
        "backbone.name, backbone.options or backbone.weights."
    )


def with_known_layout(spec: BackboneSpec) -> BackboneSpec:
    """Fill in the normalisation and pooling of a known weights file, unless the recipe sets them.

    RETFound-Green's weights expect other inputs than their timm architecture does.
    """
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
