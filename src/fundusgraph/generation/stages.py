"""The workflow's stages of view generation. Each skips work that is already up to date."""

import shutil
import time
from collections.abc import Sequence
from itertools import groupby

import torch

from fundusgraph import __version__
from fundusgraph.core.errors import DataError
from fundusgraph.core.files import atomic_folder, write_path_list
from fundusgraph.core.formats import BASE_MODEL, GENERATOR
from fundusgraph.core.hashing import digest
from fundusgraph.core.progress import Progress, duration, say
from fundusgraph.data.generated import Pictures
from fundusgraph.generation import base, tiny, weights
from fundusgraph.generation.denoising import (
    embed_prompts,
    encode_files,
    noise_schedule,
    read_pictures,
)
from fundusgraph.generation.dreambooth import DreamBooth, EncodedImages, require_optimiser
from fundusgraph.generation.images import ImagePool, TrainingImages, checksum
from fundusgraph.generation.synthesis import Synthesiser
from fundusgraph.metrics.history import write_history
from fundusgraph.study.dataset_specs import GeneratorSet, GeneratorSpec, Shard
from fundusgraph.study.generation import TINY
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Study
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.memory import explain_lack_of_memory
from fundusgraph.training.model_folder import write_weights

_MOST_PRETRAINED_ON = 2000


def make_base(layout: Layout, generators: GeneratorSet) -> None:
    """Fetch and check the base model, or pretrain the tiny one."""
    target = layout.base_model(generators)
    if generators.base != TINY:
        folder = base.fetch(generators)
        base.open_pipeline(folder, generators)  # So that no GPU job starts with a wrong model.
        with atomic_folder(target) as partial:
            base.write_record(partial, folder, {"base": generators.base})
        return
    photographs = ImagePool.load(layout, generators).multi_view[:_MOST_PRETRAINED_ON]
    if not photographs:
        raise DataError(
            f"{generators.teacher.dataset.title} has no training eye that is kept out of the test "
            f"sets. Change {generators.key('teacher')}."
        )
    if BASE_MODEL.is_current(target, checksum(photographs)) and base.is_intact(target):
        return
    torch.manual_seed(generators.seed)
    pipeline = tiny.build_tiny(generators.size)
    pictures = read_pictures([image.path for image in photographs], generators.preparation)
    losses = tiny.pretrain(pipeline, pictures, generators.pretraining)
    with atomic_folder(target) as partial:
        base.hide_progress_bars()
        pipeline.save_pretrained(partial)
        record = {"base": TINY, "checksum": checksum(photographs), "losses": losses}
        base.write_record(partial, partial, record)
    say(f"{generators.base_id}: pretrained on {len(photographs):,} photographs.")


def make_generators(study: Study, specs: Sequence[GeneratorSpec], hardware: Hardware) -> None:
    """Fine-tune each of these generators with DreamBooth."""
    layout = study.layout
    for generators, members in groupby(specs, lambda spec: spec.set):
        pool, pipeline = ImagePool.load(layout, generators), None
        origin = BASE_MODEL.read(layout.base_model(generators))["files_sha256"]
        # Other jobs' images too, so that a grade without any is reported before days of training.
        planned = {
            planned_spec.id: pool.training_images(planned_spec)
            for planned_spec in study.generators.values()
            if planned_spec.set == generators
        }
        for spec in members:
            images = planned[spec.id]
            basis = digest([origin, checksum(images.instances, images.classes, images.held_out)])
            folder = layout.generator(spec)
            if not (GENERATOR.is_current(folder, basis) and weights.is_intact(folder)):
                require_optimiser(generators, hardware.device)
                pipeline = pipeline or base.load_base(layout, generators)
                _train(layout, spec, images, basis, pipeline, hardware)


def make_shard(layout: Layout, shard: Shard, hardware: Hardware) -> None:
    """Generate the missing pictures of one shard of a generated dataset."""
    generators, pictures = shard.generated.set, Pictures(layout, shard.generated)
    pictures.remove_superseded()
    batches = pictures.batches(shard)
    if due := [
        entry for entry in batches if not all(picture.file.exists() for picture in entry[1])
    ]:
        pipeline = base.load_base(layout, generators)
        progress = Progress(shard.id, sum(len(batch) for _, batch in due))
        cure = f"Lower {generators.key('sampling.batch_size')}, or free the GPU."
        with explain_lack_of_memory(f"Generating {shard.id} does not fit the GPU's memory. {cure}"):
            for spec, groups in groupby(due, lambda entry: entry[0]):
                tuned = weights.load_generator(layout.generator(spec), pipeline)
                synthesiser = Synthesiser(tuned.to(hardware.device), spec, hardware)
                for _, batch in groups:
                    synthesiser.write(batch)
                    progress.advance(steps=len(batch))
                del tuned, synthesiser  # Or two U-Nets would be on the GPU at once.
        say(f"{shard.id}: generated {progress.done:,} pictures.")
    files = (str(picture.file.absolute()) for _, batch in batches for picture in batch)
    write_path_list(layout.shard(shard), files)


def _train(
    layout: Layout,
    spec: GeneratorSpec,
    images: TrainingImages,
    basis: str,
    pipeline: base.Pipeline,
    hardware: Hardware,
) -> None:
    """Fine-tune one generator, and save its folder."""
    generators, started = spec.set, time.monotonic()
    checkpoint = Checkpoint(layout.checkpoint(spec), basis)
    cure = (
        f"Under {generators.key('tuning')}, set micro_batch_size to 1 or gradient_checkpointing "
        "to true, which leave the result as it is; or set lora_rank, to tune a small adapter."
    )
    with explain_lack_of_memory(f"Training {spec.id} does not fit the GPU's memory. {cure}"):
        encoded = _encode_images(pipeline, spec, images, checkpoint, hardware)
        unet = weights.tunable_unet(pipeline, generators.tuning, generators.seed).to(
            hardware.device
        )
        history = DreamBooth(unet, noise_schedule(pipeline), spec, encoded, hardware).fit(
            checkpoint
        )
    before, after = (history[row]["held_out_loss"] for row in (0, -1))
    record = {
        "generator": spec.id,
        "settings": spec.settings,
        "base": generators.base,
        "photographs": {name: len(group) for name, group in vars(images).items()},
        "held_out_loss": {"before": before, "after": after},
        "checksum": basis,
        "hardware": hardware.describe(),
        "fundusgraph": __version__,
    }
    with atomic_folder(layout.generator(spec)) as partial:
        written = write_weights(partial, weights.tuned_weights(unet, generators.tuning))
        write_history(partial / "history.csv", history)
        GENERATOR.write(partial, {**record, "weights_sha256": written})
    shutil.rmtree(checkpoint.folder)
    change = f"; held-out loss {before:.4f} before, {after:.4f} after" if images.held_out else ""
    say(f"{spec.id}: trained in {duration(time.monotonic() - started)}{change}.")


def _encode_images(
    pipeline: base.Pipeline,
    spec: GeneratorSpec,
    images: TrainingImages,
    checkpoint: Checkpoint,
    hardware: Hardware,
) -> EncodedImages:
    """Encode the images once, and cache them until the run ends. Only the U-Net needs the GPU."""
    groups, generators = (images.instances, images.classes, images.held_out), spec.set
    cache = Checkpoint(checkpoint.folder / "latents", checkpoint.checksum)
    if (state := cache.load()) is None:
        paths = [image.path for group in groups for image in group]
        vae = pipeline.vae.to(hardware.device)
        state = {
            "latents": encode_files(
                vae, paths, generators.preparation, generators.tuning.pictures_at_once
            )
        }
        pipeline.vae.cpu()
        cache.save(state)
    instances, classes, held_out = state["latents"].split(list(map(len, groups)))
    text = embed_prompts(pipeline, [spec.prompt, spec.class_prompt])
    return EncodedImages(instances, classes, held_out, text)
