"""Saving and loading a generator's weights: a whole U-Net, or a LoRA adapter."""

import copy
from pathlib import Path
from typing import Any

import torch
from diffusers.utils import convert_state_dict_to_diffusers
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import load_file
from torch import Tensor

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import GENERATOR, StrPath
from fundusgraph.core.hashing import file_digest
from fundusgraph.generation.base import Pipeline
from fundusgraph.study.generation import Tuning

_ADAPTED = ["to_q", "to_k", "to_v", "to_out.0"]


def tunable_unet(base: Pipeline, tuning: Tuning, seed: int) -> Any:
    """Copy the base model's U-Net, with gradients only for the parameters to be fine-tuned."""
    unet, rank = copy.deepcopy(base.unet), tuning.lora_rank
    if rank:
        torch.manual_seed(seed)
        options = {"init_lora_weights": "gaussian", "target_modules": _ADAPTED}
        unet.add_adapter(LoraConfig(r=rank, lora_alpha=rank, **options))
    else:
        unet.requires_grad_(True)
    if tuning.gradient_checkpointing:
        unet.enable_gradient_checkpointing()
    return unet


def tuned_weights(unet: Any, tuning: Tuning) -> dict[str, Tensor]:
    """The weights to save. An adapter gets the names that diffusers' `load_lora_weights` reads."""
    if not tuning.lora_rank:
        return unet.state_dict()
    adapter = convert_state_dict_to_diffusers(get_peft_model_state_dict(unet))
    return {f"unet.{name}": tensor for name, tensor in adapter.items()}


def is_intact(folder: Path) -> bool:
    """Whether the generator's weights exist and have their recorded checksum."""
    file = folder / "weights.safetensors"
    return file.exists() and GENERATOR.read(folder)["weights_sha256"] == file_digest(file)


def load_generator(folder: StrPath, base: Pipeline) -> Pipeline:
    """Load a generator as a pipeline that shares all but the U-Net with `base`."""
    folder = Path(folder)
    if not is_intact(folder):
        raise FormatError(f"{folder} is damaged. Run the workflow, which trains it again.")
    parts = {**base.components, "unet": copy.deepcopy(base.unet)}
    pipeline = type(base)(**parts, requires_safety_checker=False)
    pipeline.set_progress_bar_config(disable=True)
    weights = load_file(folder / "weights.safetensors")
    if GENERATOR.read(folder)["settings"]["tuning"]["lora_rank"]:
        pipeline.unet.load_lora_adapter(weights, prefix="unet")
        pipeline.unet.fuse_lora()
        pipeline.unet.unload_lora()
    else:
        pipeline.unet.load_state_dict(weights)
    return pipeline
