"""Encoding pictures and prompts, and the denoising loss of a diffusion model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from diffusers import DDPMScheduler
from torch import Tensor, nn

from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.preparation import prepare
from fundusgraph.generation.base import Pipeline
from fundusgraph.study.recipe import Preparation


def read_pictures(paths: Sequence[Path], preparation: Preparation) -> Tensor:
    """Read photographs as (n, 3, size, size) in [-1, 1], framed as a grading model sees them."""
    pixels = ordered_map(
        lambda path: prepare(path, preparation).pixels, paths, torch.get_num_threads()
    )
    return torch.from_numpy(np.stack(list(pixels))).permute(0, 3, 1, 2) / 127.5 - 1


@torch.no_grad()
def encode(vae: Any, pictures: Tensor) -> Tensor:
    """Encode pictures to their latents' scaled mean and deviation, (n, 2, channels, h, w)."""
    posterior = vae.encode(pictures.to(vae.device)).latent_dist
    return (vae.config.scaling_factor * torch.stack([posterior.mean, posterior.std], 1)).cpu()


def encode_files(vae: Any, paths: Sequence[Path], preparation: Preparation, batch: int) -> Tensor:
    """Read and `encode` photographs to float16, in which 15,000 at 512 px take a gigabyte."""
    parts, progress = [], Progress("Encoding photographs", len(paths))
    for start in range(0, len(paths), batch):
        parts.append(encode(vae, read_pictures(paths[start : start + batch], preparation)).half())
        progress.advance(steps=len(parts[-1]))
    return torch.cat(parts)


def sample_latents(moments: Tensor, generator: torch.Generator) -> Tensor:
    """Sample latents from the means and deviations that `encode` gives."""
    mean, deviation = moments.float().unbind(1)
    return mean + deviation * torch.randn(mean.shape, generator=generator)


@torch.no_grad()
def embed_prompts(pipeline: Pipeline, prompts: list[str]) -> Tensor:
    """Embed prompts with the text encoder, as (prompts, tokens, width)."""
    return pipeline.encode_prompt(prompts, pipeline.text_encoder.device, 1, False)[0]


def noise_schedule(pipeline: Pipeline) -> Any:
    """The DDPM schedule that adds noise in training."""
    return DDPMScheduler.from_config(pipeline.scheduler.config)


@dataclass(frozen=True)
class NoisedBatch:
    """Noisy latents with their timesteps, and the U-Net's target: the noise, or the velocity."""

    noisy: Tensor
    timesteps: Tensor
    target: Tensor

    @classmethod
    def draw(cls, schedule: Any, moments: Tensor, generator: torch.Generator) -> Self:
        """Sample latents and add noise, on the CPU so that the device does not change the draws."""
        latents = sample_latents(moments, generator)
        noise = torch.randn(latents.shape, generator=generator)
        last = schedule.config.num_train_timesteps
        timesteps = torch.randint(last, (len(latents),), generator=generator)
        target = noise
        if schedule.config.prediction_type == "v_prediction":
            target = schedule.get_velocity(latents, noise, timesteps)
        return cls(schedule.add_noise(latents, noise, timesteps), timesteps, target)

    def errors(self, unet: nn.Module, text: Tensor, rows: slice = slice(None)) -> Tensor:
        """Each row's mean squared error. `text` has an embedded prompt for every row."""
        noisy, timesteps, target = (
            parameter[rows].to(text.device)
            for parameter in (self.noisy, self.timesteps, self.target)
        )
        answer = unet(noisy, timesteps, text[rows]).sample
        return (answer.float() - target).square().mean(dim=(1, 2, 3))
