"""Profiling view generation: a few steps of DreamBooth, and one batch of sampling."""

import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.formats import BASE_MODEL
from fundusgraph.generation import base, tiny, weights
from fundusgraph.generation.denoising import embed_prompts, encode, noise_schedule
from fundusgraph.generation.dreambooth import DreamBooth, EncodedImages, require_optimiser
from fundusgraph.planning.profiling import Profile, stored_bytes, timed
from fundusgraph.study.dataset_specs import GeneratorSet, GeneratorSpec
from fundusgraph.study.generation import TINY
from fundusgraph.study.layout import Layout
from fundusgraph.training.hardware import Hardware


def profile_tuning(
    generators: GeneratorSet, layout: Layout, hardware: Hardware, steps: int
) -> Profile:
    """Time `steps` steps of DreamBooth on blank pictures."""
    require_optimiser(generators, hardware.device)
    pipeline, spec = _pipeline(generators, layout), GeneratorSpec(generators, 1, None)
    moments = encode(pipeline.vae, torch.zeros(1, 3, generators.size, generators.size))
    text = embed_prompts(pipeline, [spec.prompt, spec.class_prompt])
    unet = weights.tunable_unet(pipeline, generators.tuning, generators.seed).to(hardware.device)
    encoded = EncodedImages(moments, moments, moments[:0], text)
    booth = DreamBooth(unet, noise_schedule(pipeline), spec, encoded, hardware)
    seconds = timed(booth.step, steps, hardware) / (2 * generators.tuning.batch_size)
    stored = sum(
        tensor.nbytes for tensor in weights.tuned_weights(unet, generators.tuning).values()
    )
    return Profile(seconds, generators.tuning.pictures_at_once, stored)


@torch.no_grad()
def profile_sampling(
    generators: GeneratorSet, layout: Layout, hardware: Hardware, steps: int
) -> Profile:
    """Time the generation of one batch of views."""
    pipeline, sampling = _pipeline(generators, layout).to(hardware.device), generators.sampling

    def step(_: int) -> None:
        with hardware.autocast():
            pipeline(
                prompt=[""] * sampling.batch_size,
                image=torch.rand(sampling.batch_size, 3, generators.size, generators.size),
                strength=sampling.strength,
                num_inference_steps=sampling.steps,
                guidance_scale=sampling.guidance,
                output_type="pt",
            )

    # One batch is already dozens of passes through the U-Net.
    seconds = timed(step, min(steps, 2), hardware) / sampling.batch_size
    return Profile(seconds, sampling.batch_size, stored_bytes(pipeline.unet))


def _pipeline(generators: GeneratorSet, layout: Layout) -> base.Pipeline:
    if generators.base == TINY:
        pipeline = tiny.build_tiny(generators.size)
        pipeline.set_progress_bar_config(disable=True)
        return pipeline
    if generators.base_folder:
        return base.open_pipeline(generators.base_folder, generators)
    if not BASE_MODEL.path(layout.base_model(generators)).exists():
        raise ConfigError(f"{generators.base} has not been fetched. `fundusgraph base` fetches it.")
    return base.load_base(layout, generators)
