"""The workflow's stages of view generation. Each skips work that is already up to date."""

import functools
import shutil
import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import torch

from fundusgraph import __version__
from fundusgraph.core.errors import DataError
from fundusgraph.core.files import atomic_folder, write_path_list
from fundusgraph.core.formats import BASE_MODEL, GENERATOR
from fundusgraph.core.hashing import digest
from fundusgraph.core.progress import Progress, detail, duration, say
from fundusgraph.data.generated import Picture, Pictures
from fundusgraph.generation import base, tiny, weights
from fundusgraph.generation.denoising import (
    embed_prompts,
    encode_files,
    noise_schedule,
    read_pictures,
)
from fundusgraph.generation.dreambooth import DreamBooth, EncodedImages, require_optimiser
from fundusgraph.generation.images import GeneratorImage, ImagePool, TrainingImages, checksum
from fundusgraph.generation.synthesis import Synthesiser
from fundusgraph.metrics.history import write_history
from fundusgraph.study.dataset_specs import GeneratorSet, GeneratorSpec, Shard
from fundusgraph.study.generation import TINY
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Study
from fundusgraph.study.siblings import SharedNetwork, copy_file, siblings, turn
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
    shared = SharedNetwork(layout, BASE_MODEL, target, checksum(photographs), base.is_intact, True)
    if not shared.is_in(target):
        shared.copy_or_train(lambda: _pretrain(target, generators, photographs))


def _pretrain(
    target: Path, generators: GeneratorSet, photographs: Sequence[GeneratorImage]
) -> None:
    """Pretrain the tiny base model, and save its folder."""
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
    """Fine-tune each of these generators with DreamBooth, or copy it from another study."""
    layout = study.layout
    for generators, members in groupby(specs, lambda spec: spec.set):
        pool = ImagePool.load(layout, generators)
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
            shared = SharedNetwork(layout, GENERATOR, folder, basis, weights.is_intact)
            if not shared.is_in(folder):
                shared.copy_or_train(
                    functools.partial(_train, layout, spec, images, basis, hardware)
                )


def make_shard(layout: Layout, shard: Shard, hardware: Hardware) -> None:
    """Generate the missing pictures of one shard of a generated dataset, or copy another study's.

    Generated again, a picture can differ in its last bit, and then no run on it could be shared.
    """
    pictures, output = Pictures(layout, shard.generated), layout.shard(shard)
    pictures.remove_superseded()
    batches = pictures.batches(shard)
    files = [picture.file for _, batch in batches for picture in batch]
    with turn(layout, output, digest([file.relative_to(layout.root).parts for file in files])):
        studies = siblings(layout, output)
        for file in files:
            if not file.exists():
                copy_file(layout, file, studies)
        _generate(layout, shard, batches, hardware)
    write_path_list(output, (str(file.absolute()) for file in files))


def _generate(
    layout: Layout,
    shard: Shard,
    batches: Sequence[tuple[GeneratorSpec, list[Picture]]],
    hardware: Hardware,
) -> None:
    """Generate each batch that lacks a picture."""
    generators = shard.generated.set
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


def _train(
    layout: Layout,
    spec: GeneratorSpec,
    images: TrainingImages,
    basis: str,
    hardware: Hardware,
) -> None:
    """Fine-tune one generator, and save its folder."""
    generators = spec.set
    require_optimiser(generators, hardware.device)
    pipeline, started = base.load_base(layout, generators), time.monotonic()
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
    detail(f"{spec.id}: trained in {duration(time.monotonic() - started)}{change}.")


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
