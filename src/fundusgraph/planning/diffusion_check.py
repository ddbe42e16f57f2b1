"""The doctor's check of view generation, which needs the extra 'generate'."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fundusgraph.core.formats import Record
from fundusgraph.data.generated import Picture
from fundusgraph.generation import tiny, weights
from fundusgraph.generation.denoising import embed_prompts, encode_files, noise_schedule
from fundusgraph.generation.dreambooth import DreamBooth, EncodedImages
from fundusgraph.generation.synthesis import Synthesiser
from fundusgraph.planning import checks
from fundusgraph.planning.phantoms import phantom_pictures
from fundusgraph.study.dataset_specs import GeneratorSet, GeneratorSpec
from fundusgraph.study.plan import Compute
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.memory import explain_lack_of_memory


@explain_lack_of_memory()
def check_generator(generators: GeneratorSet, folder: Path, compute: Compute) -> Record:
    """Fine-tune the tiny diffusion model with DreamBooth, resume that, and generate views."""
    hardware, checkpoint = checks.set_up(compute), Checkpoint(folder, "doctor")
    # The paper's optimiser runs only on CUDA, where its library can fail by itself.
    optimiser = "adamw_8bit" if hardware.device.type == "cuda" else "adamw"
    torch.manual_seed(0)
    pipeline, photographs = tiny.build_tiny(generators.size), _write_phantoms(folder)
    pipeline.set_progress_bar_config(disable=True)
    spec, vae = GeneratorSpec(generators, 1, None), pipeline.vae.to(hardware.device)
    latents = encode_files(vae, photographs, generators.preparation, len(photographs))
    text = embed_prompts(pipeline, [spec.prompt, spec.class_prompt])
    images = EncodedImages(latents, latents, latents[:0], text)

    def tune(steps: int) -> tuple[torch.nn.Module, object]:
        tuning = replace(generators.tuning, steps=steps, batch_size=1, optimiser=optimiser)
        unet = weights.tunable_unet(pipeline, tuning, 0).to(hardware.device)
        tuned = replace(spec, set=replace(generators, tuning=tuning))
        booth = DreamBooth(unet, noise_schedule(pipeline), tuned, images, hardware)
        return unet, booth.fit(checkpoint, save_every_step=True)[-1]["loss"]

    def generate(on: Hardware, name: str) -> checks.Outputs:
        pictures = [
            Picture(path, folder / f"{name}-{path.name}", seed)
            for seed, path in enumerate(photographs)
        ]
        Synthesiser(pipeline.to(on.device), spec, on).write(pictures)
        return [np.stack([np.asarray(Image.open(picture.file)) for picture in pictures]) - 127.5]

    # The second call has no step left, and only loads the checkpoint.
    unets, losses = zip(*(tune(checks.STEPS * epochs) for epochs in (1, 1, 2)), strict=True)
    checks.require_resumed(*map(checks.weights_of, unets))
    pipeline.unet = unets[-1].eval()
    generate(hardware, "mixed")  # This raises if the narrower type overflows.
    here = generate(replace(hardware, precision=torch.float32), "here")
    difference = checks.compare(here, generate(checks.CPU, "cpu"))
    return {"losses": list(losses[1:]), "optimiser": optimiser, **difference}


def _write_phantoms(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    pictures = {folder / f"{n}.png": pixels for n, pixels in enumerate(phantom_pictures(128)[2:])}
    for path, pixels in pictures.items():
        Image.fromarray(pixels).save(path)
    return list(pictures)
