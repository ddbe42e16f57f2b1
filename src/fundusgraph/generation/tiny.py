"""A tiny pipeline of Stable Diffusion's own classes, pretrained in a minute. For phantoms."""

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
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from fundusgraph.core.progress import Progress
from fundusgraph.generation.base import Pipeline
from fundusgraph.generation.denoising import Task, embed_prompts, encode, noise_schedule
from fundusgraph.study.generation import Pretraining
from fundusgraph.study.specs import Recipe
from fundusgraph.training.optimisation import learning_rate, update

# They name no view and no grade: those are the generators' to learn.
_PROMPTS = ["a photo of retina", "a photo of diabetic retinopathy", ""]
_TEXT_WIDTH, _TOKENS = 16, 64
_BATCH = 8
_RECIPE = Recipe(learning_rate=6e-3, warmup=0.05)
_KL_WEIGHT = 1e-5


def build_tiny(size: int) -> Pipeline:
    """With random weights. Its tokens are single characters, so it needs no download."""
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
    vae = AutoencoderKL(
        block_out_channels=(16, 16),
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        norm_num_groups=2,
        mid_block_add_attention=False,
        sample_size=size,
    )
    unet = UNet2DConditionModel(
        sample_size=size // 2,
        block_out_channels=(16, 32),
        down_block_types=("DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=_TEXT_WIDTH,
        attention_head_dim=2,
    )
    # A briefly trained network that predicts the noise gets the colour of a noisy picture wrong.
    scheduler = DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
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
    """The autoencoder and then the U-Net, on the CPU. Returns their last losses."""
    vae, unet = pipeline.vae, pipeline.unet

    def reconstruction() -> Tensor:
        batch = pictures[torch.randint(len(pictures), (_BATCH // 2,))]
        posterior = vae.encode(batch).latent_dist
        error = (vae.decode(posterior.sample()).sample - batch).square().mean().sqrt()
        return error + _KL_WEIGHT * posterior.kl().mean() / posterior.mean[0].numel()

    losses = {"autoencoder": _fit(vae, reconstruction, settings.autoencoder_steps, "autoencoder")}
    moments = torch.cat([encode(vae, batch) for batch in pictures.split(_BATCH)])
    spread = moments[:, 0].std().item()
    vae.register_to_config(scaling_factor=vae.config.scaling_factor / spread)
    schedule, text = noise_schedule(pipeline), embed_prompts(pipeline, _PROMPTS)

    def denoising() -> Tensor:
        batch = moments[torch.randint(len(moments), (_BATCH,))] / spread
        task = Task.draw(schedule, batch, torch.default_generator)
        return task.errors(unet, text[torch.randint(len(text), (_BATCH,))]).mean()

    return {**losses, "unet": _fit(unet, denoising, settings.steps, "U-Net")}


def _fit(network: nn.Module, loss_of_batch: Callable[[], Tensor], steps: int, name: str) -> float:
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.98), fused=True)
    scaler = torch.GradScaler("cpu", enabled=False)
    progress, losses = Progress(f"Pretraining the tiny {name}", steps), []
    for step in range(steps):
        optimiser.zero_grad()
        loss = loss_of_batch()
        loss.backward()
        update(optimiser, scaler, learning_rate(_RECIPE, step, steps), clip_norm=1)
        losses.append(loss.item())
        progress.advance()
    return sum(losses[-20:]) / len(losses[-20:])
