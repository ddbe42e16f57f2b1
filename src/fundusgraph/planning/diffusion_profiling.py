"""A few steps of DreamBooth, and one batch of generated views."""

import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.formats import BASE_MODEL
from fundusgraph.generation import base, tiny, weights
from fundusgraph.generation.denoising import embed_prompts, encode, noise_schedule
from fundusgraph.generation.dreambooth import DreamBooth, Material, require_optimiser
from fundusgraph.planning.trials import Trial, stored_bytes, timed
from fundusgraph.study.generation import TINY, GeneratorSet, GeneratorSpec
from fundusgraph.study.layout import Layout
from fundusgraph.training.hardware import Hardware


def try_tuning(own: GeneratorSet, layout: Layout, hardware: Hardware, steps: int) -> Trial:
    require_optimiser(own, hardware.device)
    pipeline, spec = _pipeline(own, layout), GeneratorSpec(own, 1, None)
    moments = encode(pipeline.vae, torch.zeros(1, 3, own.size, own.size))
    text = embed_prompts(pipeline, [spec.prompt, spec.class_prompt])
    unet = weights.tunable_unet(pipeline, own.tuning, own.seed).to(hardware.device)
    material = Material(moments, moments, moments[:0], text)
    booth = DreamBooth(unet, noise_schedule(pipeline), spec, material, hardware)
    seconds = timed(booth.step, steps, hardware) / (2 * own.tuning.batch_size)
    stored = sum(tensor.nbytes for tensor in weights.tuned_weights(unet, own.tuning).values())
    return Trial(seconds, own.tuning.pictures_at_once, stored)


@torch.no_grad()
def try_sampling(own: GeneratorSet, layout: Layout, hardware: Hardware, steps: int) -> Trial:
    pipeline, sampling = _pipeline(own, layout).to(hardware.device), own.sampling

    def step(_: int) -> None:
        with hardware.autocast():
            pipeline(
                prompt=[""] * sampling.batch_size,
                image=torch.rand(sampling.batch_size, 3, own.size, own.size),
                strength=sampling.strength,
                num_inference_steps=sampling.steps,
                guidance_scale=sampling.guidance,
                output_type="pt",
            )

    # One batch is already dozens of passes through the U-Net.
    seconds = timed(step, min(steps, 2), hardware) / sampling.batch_size
    return Trial(seconds, sampling.batch_size, stored_bytes(pipeline.unet))


def _pipeline(own: GeneratorSet, layout: Layout) -> base.Pipeline:
    if own.base == TINY:
        pipeline = tiny.build_tiny(own.size)
        pipeline.set_progress_bar_config(disable=True)
        return pipeline
    if own.base_folder:
        return base.open_pipeline(own.base_folder, own)
    if not BASE_MODEL.path(layout.base_model(own)).exists():
        raise ConfigError(f"{own.base} has not been fetched. `fundusgraph base` fetches it.")
    return base.load_base(layout, own)
