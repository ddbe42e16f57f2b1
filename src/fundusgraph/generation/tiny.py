"""A tiny Stable Diffusion pipeline for phantoms, which is pretrained in a minute."""

import string
from collections.abc import Callable

import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    StableDiffusionImg2ImgPipeline,
    UNet2DConditionModel,
)
from torch import Tensor, nn
from torch.nn import functional
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from fundusgraph.core.progress import Progress
from fundusgraph.generation.base import Pipeline
from fundusgraph.generation.denoising import NoisedBatch, embed_prompts, encode, noise_schedule
from fundusgraph.study.generation import Pretraining
from fundusgraph.study.recipe import Recipe
from fundusgraph.training.optimisation import learning_rate, update

# They name no view and no grade: those are the generators' to learn.
_PROMPTS = ["a photo of retina", "a photo of diabetic retinopathy", ""]
_TEXT_WIDTH, _TOKENS = 16, 64
_BATCH = 4


def build_tiny(size: int) -> Pipeline:
    """Build the pipeline with random weights. Its tokens are characters, to need no download."""
    characters = string.ascii_lowercase + string.digits
    tokens = ["<|startoftext|>", "<|endoftext|>", *characters, *(f"{c}</w>" for c in characters)]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    text = CLIPTextConfig(
        vocab_size=len(tokens),
        hidden_size=_TEXT_WIDTH,
        intermediate_size=2 * _TEXT_WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=_TOKENS,
        bos_token_id=0,
        eos_token_id=1,
        pad_token_id=1,
    )
    # It does not shrink the picture: one that does learns in a few seconds only to blur it.
    vae = AutoencoderKL(block_out_channels=(8,), norm_num_groups=1, mid_block_add_attention=False)
    # Nothing here pulls the latents' variance up, so it may as well start where it would end.
    nn.init.constant_(vae.quant_conv.bias[vae.config.latent_channels :], -12)
    unet = UNet2DConditionModel(
        sample_size=size,
        block_out_channels=(16, 16),
        down_block_types=("DownBlock2D",) * 2,
        up_block_types=("UpBlock2D",) * 2,
        layers_per_block=1,
        norm_num_groups=1,
        cross_attention_dim=_TEXT_WIDTH,
        attention_head_dim=1,
    )
    # The field's outline is most of a picture's variance. Under Stable Diffusion's noise, few steps
    # would show anything else. This ends at a deviation of 0.65, which suits only image-to-image.
    scheduler = DDIMScheduler(
        beta_start=1e-5,
        beta_end=1e-3,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        clip_sample=False,
        steps_offset=1,
    )
    return StableDiffusionImg2ImgPipeline(
        vae=vae,
        text_encoder=CLIPTextModel(text).eval(),
        tokenizer=CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=_TOKENS),
        unet=unet,
        scheduler=scheduler,
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def pretrain(pipeline: Pipeline, pictures: Tensor, settings: Pretraining) -> dict[str, float]:
    """Train the autoencoder and then the U-Net on the CPU, and return their last losses."""
    vae, unet = pipeline.vae, pipeline.unet.to(memory_format=torch.channels_last)

    def reconstruction() -> Tensor:
        batch = pictures[torch.randint(len(pictures), (2,))]
        # Blotches, or it would learn one colour: a fundus is nearly all orange.
        blotches = torch.randn(2, 3, 8, 8) * (torch.rand(2, 1, 8, 8) < 0.2)
        batch = (batch + 0.6 * functional.interpolate(blotches, batch.shape[2:])).clamp(-1, 1)
        answer = vae.decode(vae.encode(batch).latent_dist.sample()).sample
        return (answer - batch).square().mean().sqrt()

    losses = {"autoencoder": _fit(vae, reconstruction, settings.autoencoder_steps, 3e-2)}
    moments = torch.cat([encode(vae, batch) for batch in pictures.split(_BATCH)])
    spread = moments[:, 0].std().item()
    vae.register_to_config(scaling_factor=vae.config.scaling_factor / spread)
    schedule, text = noise_schedule(pipeline), embed_prompts(pipeline, _PROMPTS)

    def denoising() -> Tensor:
        batch = moments[torch.randint(len(moments), (_BATCH,))] / spread
        noised = NoisedBatch.draw(schedule, batch, torch.default_generator)
        return noised.errors(unet, text[torch.randint(len(text), (_BATCH,))]).mean()

    return {**losses, "unet": _fit(unet, denoising, settings.steps, 1.5e-2)}


def _fit(network: nn.Module, loss_of_batch: Callable[[], Tensor], steps: int, rate: float) -> float:
    """Train with Adam for `steps`, and return the mean of the last 20 losses."""
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.98), fused=True)
    scaler = torch.GradScaler("cpu", enabled=False)
    progress, losses = Progress(f"Pretraining {type(network).__name__}", steps), []
    recipe = Recipe(learning_rate=rate, warmup=0.05)
    for step in range(steps):
        optimiser.zero_grad()
        loss = loss_of_batch()
        loss.backward()
        update(optimiser, scaler, learning_rate(recipe, step, steps), clip_norm=1)
        losses.append(loss.item())
        progress.advance()
    return sum(losses[-20:]) / len(losses[-20:])
