"""The base model of view generation: a Stable Diffusion pipeline in a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import diffusers
import transformers
from diffusers import StableDiffusionImg2ImgPipeline
from safetensors import SafetensorError

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.files import write_path_list
from fundusgraph.core.formats import BASE_MODEL
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.core.progress import say
from fundusgraph.study.dataset_specs import GeneratorSet
from fundusgraph.study.layout import Layout

Pipeline = Any

_PARTS = ("scheduler", "text_encoder", "tokenizer", "unet", "vae")
# The filter blacks out what it takes for nudity, which would put blank views into a dataset.
# Weights in any other form than safetensors would be unpickled.
_OPTIONS = {"safety_checker": None, "feature_extractor": None, "use_safetensors": True}
_CURE = "Set it to a diffusers folder of Stable Diffusion 1 or 2, with safetensors weights"


def fetch(generators: GeneratorSet) -> Path:
    """The base model's folder: the user's, or the hub's model after downloading it to the cache."""
    if generators.base_folder:
        return generators.base_folder.absolute()
    say(f"Fetching {generators.base}, unless it is in the hub's cache.")
    try:
        return Path(StableDiffusionImg2ImgPipeline.download(generators.base, **_OPTIONS))
    except Exception as error:  # The errors of its HTTP clients have no nearer base class.
        raise ConfigError(
            f"{generators.key('base')}: '{generators.base}' is no folder beside the study file, "
            f"and cannot be had from the hub ({_brief(error)}). {_CURE}, or to the name of one. "
            "For a gated model, set HF_TOKEN; to use only the cache, HF_HUB_OFFLINE=1."
        ) from None


def open_pipeline(folder: Path, generators: GeneratorSet) -> Pipeline:
    """Load and check a Stable Diffusion pipeline: frozen, in float32 and on the CPU."""
    setting = generators.key("base")
    if lacking := [path for path in ("model_index.json", *_PARTS) if not (folder / path).exists()]:
        raise ConfigError(f"{setting}: {folder} has no {lacking[0]}. {_CURE}.")
    hide_progress_bars()
    try:
        pipeline = StableDiffusionImg2ImgPipeline.from_pretrained(
            folder, requires_safety_checker=False, **_OPTIONS
        )
    except (OSError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        raise ConfigError(
            f"{setting}: {folder} does not load ({_brief(error)}). {_CURE}."
        ) from None
    unet, vae = pipeline.unet.config, pipeline.vae.config
    plain = unet.in_channels == vae.latent_channels and not unet.addition_embed_type
    if not plain or pipeline.scheduler.config.prediction_type not in ("epsilon", "v_prediction"):
        raise ConfigError(f"{setting}: {folder} is no plain text-to-image model. {_CURE}.")
    for network in (pipeline.text_encoder, pipeline.unet, pipeline.vae):
        network.float().requires_grad_(False)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def hide_progress_bars() -> None:
    """Turn off Hugging Face's progress bars, which would fill a log."""
    for library in (diffusers, transformers):
        library.utils.logging.disable_progress_bar()


def write_record(target: Path, folder: Path, record: Mapping[str, Any]) -> None:
    """Record in `target` that the base model is in `folder`, which may be `target` itself."""
    files = _files(folder)
    elsewhere = folder != target
    write_path_list(target / BASE_MODEL.files[0], map(str, files if elsewhere else ()))
    about = {
        "folder": str(folder) if elsewhere else ".",
        "files_sha256": digest(list(map(file_digest, files))),
    }
    BASE_MODEL.write(target, {**record, **about})


def is_intact(target: Path) -> bool:
    """Whether the base model's files still have their recorded checksum."""
    record = BASE_MODEL.read(target)
    return record["files_sha256"] == digest([*map(file_digest, _files(target / record["folder"]))])


def load_base(layout: Layout, generators: GeneratorSet) -> Pipeline:
    """Load the base model that the study has recorded."""
    target = layout.base_model(generators)
    return open_pipeline(target / BASE_MODEL.read(target)["folder"], generators)


def _files(folder: Path) -> list[Path]:
    """The files that we load. A clone of the hub's folder also has each network in other forms."""
    files = (path for part in _PARTS for path in (folder / part).glob("*.*"))
    loaded = (path for path in files if path.suffix != ".bin" and len(path.suffixes) == 1)
    return sorted([*loaded, *folder.glob("model_index.json")])


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
