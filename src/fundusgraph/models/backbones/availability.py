"""Whether a backbone's weights are on this machine, and fetching those that are not."""

from collections.abc import Iterable
from pathlib import Path

import huggingface_hub

from fundusgraph.core.errors import ConfigError, listing
from fundusgraph.core.progress import say
from fundusgraph.models.backbones import build_backbone, pvt, retfound, se_inception, vim
from fundusgraph.models.backbones.base import (
    PVT_DEPTHS,
    PYRAMID,
    PYRAMID_ENCODER,
    RETFOUND,
    SE_BN_INCEPTION,
    VIM,
)
from fundusgraph.models.backbones.timm_adapter import pretrained_config
from fundusgraph.models.backbones.weights import kept_copy
from fundusgraph.study.recipe import BackboneSpec

_ON_FIRST_USE = "The first run that needs them fetches them from {}."


def weights_status(spec: BackboneSpec) -> tuple[bool, str]:
    """Whether the weights are on this machine, and a sentence on where or how to get them."""
    file = spec.weights_file
    if spec.weights == "random":
        return True, "It starts from random weights."
    if file and file.is_file():
        return True, f"They are in {file}."
    if spec.name == RETFOUND:
        return False, (f"{file} does not exist. " if file else "") + retfound.HOW_TO_OBTAIN
    if file:
        return False, f"{file} does not exist. Put it there, or correct backbone.weights."
    if spec.name == SE_BN_INCEPTION:
        return False, se_inception.NO_WEIGHTS
    if spec.name in PVT_DEPTHS:
        return _from_url(pvt.WEIGHTS_URL.format(name=spec.name))
    if spec.name == PYRAMID:
        return _from_timm(spec.options.get("encoder", PYRAMID_ENCODER))
    if spec.name == VIM:
        return _from_hub(vim.HUB_REPOSITORY, [vim.HUB_FILE])
    return _from_timm(spec.name)


def fetch_weights(backbones: Iterable[tuple[BackboneSpec, int]]) -> None:
    """Download missing weights by building each backbone, which also proves that they load."""
    faults = []
    for spec, size in backbones:
        try:
            if not weights_status(spec)[0]:
                say(f"Fetching the weights of {spec.name}.")
                build_backbone(spec, size)
        except ConfigError as error:
            faults.append(str(error))
    if faults:
        raise ConfigError(f"Some weights are still missing:{listing(faults, len(faults))}")


def _from_timm(name: str) -> tuple[bool, str]:
    config = pretrained_config(name)
    if config and config.hf_hub_id:
        files = ["model.safetensors", "pytorch_model.bin"]
        if filename := config.hf_hub_filename:
            files = [
                filename,
                str(Path(filename).with_suffix(".safetensors")),
                "open_clip_model.safetensors",
            ]
        return _from_hub(config.hf_hub_id, files)
    if config and config.url:
        return _from_url(config.url)
    return False, f"timm has no weights for '{name}'. Set backbone.weights to a file or 'random'."


def _from_hub(repository: str, files: Iterable[str]) -> tuple[bool, str]:
    name, _, revision = repository.partition("@")
    for file in files:
        found = huggingface_hub.try_to_load_from_cache(name, file, revision=revision or None)
        if isinstance(found, str):
            return True, f"They are in Hugging Face's cache, from {name}."
    return False, _ON_FIRST_USE.format(f"https://huggingface.co/{name}")


def _from_url(url: str) -> tuple[bool, str]:
    path = kept_copy(url)
    return (True, f"They are in {path}.") if path.is_file() else (False, _ON_FIRST_USE.format(url))
