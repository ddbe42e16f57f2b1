"""Generating another view of a photograph, by image-to-image diffusion."""

from collections.abc import Sequence

import torch
from PIL import Image

from fundusgraph.core.errors import TrainingError
from fundusgraph.core.files import atomic_file
from fundusgraph.data.generated import Picture
from fundusgraph.generation.base import Pipeline
from fundusgraph.generation.denoising import embed_prompts, encode, read_pictures, sample_latents
from fundusgraph.study.dataset_specs import GeneratorSpec
from fundusgraph.training.hardware import Hardware


class Synthesiser:
    """Generates views with a `pipeline` that holds one generator's weights, on the device."""

    def __init__(self, pipeline: Pipeline, spec: GeneratorSpec, hardware: Hardware) -> None:
        self._pipeline, self._spec, self._hardware = pipeline, spec, hardware
        self._text = embed_prompts(pipeline, [spec.prompt, ""])

    @torch.no_grad()
    def write(self, pictures: Sequence[Picture]) -> None:
        """Generate a batch of pictures, and write those whose files do not exist."""
        settings, vae = self._spec.set, self._pipeline.vae
        generators = [torch.Generator().manual_seed(picture.seed) for picture in pictures]
        moments = encode(
            vae, read_pictures([picture.photograph for picture in pictures], settings.preparation)
        )
        starts = map(sample_latents, moments.split(1), generators)
        prompt, no_prompt = (text.expand(len(pictures), -1, -1) for text in self._text)
        # The autoencoder stays in float32: a narrower type shows as bands, or overflows.
        with self._hardware.autocast():
            latents = self._pipeline(
                image=torch.cat(list(starts)),
                prompt_embeds=prompt,
                negative_prompt_embeds=no_prompt,
                strength=settings.sampling.strength,
                num_inference_steps=settings.sampling.steps,
                guidance_scale=settings.sampling.guidance,
                generator=generators,
                output_type="latent",
            ).images
        decoded = vae.decode(latents.float() / vae.config.scaling_factor).sample
        if not decoded.isfinite().all():
            raise TrainingError(
                f"{self._spec.id} gives pictures that are not finite. Set precision=float32, or "
                f"lower {settings.key('tuning.learning_rate')}."
            )
        levels = ((decoded.clamp(-1, 1) + 1) * 127.5).round().byte().permute(0, 2, 3, 1)
        for picture, pixels in zip(pictures, levels.cpu().numpy(), strict=True):
            # An existing file may differ by rounding, and models have been trained on it.
            if not picture.file.exists():
                with atomic_file(picture.file) as partial:
                    Image.fromarray(pixels).save(partial, "PNG")
