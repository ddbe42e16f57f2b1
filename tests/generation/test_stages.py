import json
import shutil
from collections import Counter
from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, PNDMScheduler
from PIL import Image

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.formats import GENERATOR
from fundusgraph.core.hashing import file_digest
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.preparation import prepare
from fundusgraph.data.splits import draw_split
from fundusgraph.generation import denoising, stages
from fundusgraph.generation.dreambooth import DreamBooth
from fundusgraph.generation.synthesis import Synthesiser
from fundusgraph.generation.tiny import build_tiny
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.study.documents import merge
from tests.helpers import GENERATION_STAGES, LESION_STUDY
from tests.servers import tree


def dataset(project, name):
    return next(spec for spec in project.study().datasets.values() if spec.name == name)


def folder(project, name):
    return project.study().layout.source(dataset(project, name))


def manifest(project, name):
    return Manifest.load(project.study().layout.manifest(dataset(project, name)))


def pictures(project, name):
    """The checksum of each eye's generated view."""
    generated_manifest = manifest(project, name)
    return {
        sample.id: generated_manifest.contents(sample)[-1] for sample in generated_manifest.samples
    }


def only(name):
    return {"tables": {"main": {"dataset": name, "beside": []}}, "figures": {"views": None}}


def discard(project, *parts):
    for part in parts:
        shutil.rmtree(project.output / part)


def test_a_generated_dataset_has_the_sources_eyes_photographs_and_splits(generated):
    source, protocol = (
        manifest(generated, "source"),
        generated.study().protocol(dataset(generated, "graded")),
    )
    for name in ("graded", "free"):
        generated_manifest = manifest(generated, name)
        assert [replace(sample, images=()) for sample in generated_manifest.samples] == [
            replace(sample, images=()) for sample in source.samples
        ]
        for ours, theirs in zip(generated_manifest.samples, source.samples, strict=True):
            assert (generated_manifest.root / ours.images[0]).samefile(
                source.root / theirs.images[0]
            )
            assert ours.images[1].startswith(f"v2l{ours.grade}-" if name == "graded" else "v2-")
        assert all(
            file_digest(generated_manifest.root / image) == generated_manifest.checksums[image]
            for image in generated_manifest.images
        )
        assert len(set(pictures(generated, name).values())) == 130
        for seed in (1, 2):
            assert draw_split(generated_manifest, protocol, seed) == draw_split(
                source, protocol, seed
            )


def test_the_probe_has_no_photograph_and_is_labelled_with_its_generators_grade(generated):
    probe, source = manifest(generated, "probe").samples, manifest(generated, "source").samples
    assert all(
        len(sample.images) == 1 and sample.images[0].startswith(f"v2l{sample.grade}-")
        for sample in probe
    )
    assert Counter((s.subset, s.grade) for s in probe) == Counter(
        (s.subset, s.grade) for s in source
    )
    assert np.mean([a.grade == b.grade for a, b in zip(probe, source, strict=True)]) < 0.35


def test_finished_work_is_left_alone_and_damaged_work_is_redone(generated):
    pattern = "generators/*/**/*.safetensors"
    weights, made = generated.times(pattern), generated.times("data/generated/*/*/*.png")
    damaged = next(generated.output.glob("generators/v2l3-*/weights.safetensors"))
    content = damaged.read_bytes()
    damaged.write_bytes(content[:-8])
    assert not any(generated.run(*GENERATION_STAGES))
    assert {path for path, _ in generated.times(pattern).items() - weights.items()} == {damaged}
    assert damaged.read_bytes() == content
    assert generated.times("data/generated/*/*/*.png") == made


def test_sharding_and_interruption_change_no_picture(generated, monkeypatch):
    whole = {name: tree(folder(generated, name)) for name in ("graded", "free", "probe")}
    discard(generated, "data/generated")
    generated.write_generation_study({"sampling": {"shards": 3}})
    written, write = [], Synthesiser.write

    def fragile(self, batch):
        if len(written) == 5:
            written.append([])
            raise KeyboardInterrupt
        written.append(batch)
        write(self, batch)

    monkeypatch.setattr(Synthesiser, "write", fragile)
    assert generated.run("generate", "assemble") == [130, 1]
    for shard in reversed(generated.study().shards):
        assert main(["generate", shard, *generated.options, "--threads=1"]) == 0
    assert {name: tree(folder(generated, name)) for name in whole} == whole
    assert sum(map(len, written)) == 3 * 130


def test_a_pictures_seed_is_its_photographs_whatever_its_batch(generated):
    files = sorted(folder(generated, "free").glob("*/*.png"))[:6]
    before = np.array([Image.open(file) for file in files], dtype=int)
    for file in files:
        file.unlink()
    generated.write_generation_study({"sampling": {"batch_size": 1}})
    assert generated.run("generate") == [0]
    assert np.abs(np.array([Image.open(file) for file in files]) - before).max() <= 1


def test_a_missing_picture_is_made_again_and_its_batch_is_left_alone(generated):
    lost = min(folder(generated, "free").glob("*/*.png"))
    content = lost.read_bytes()
    lost.unlink()
    others = generated.times("data/generated/*/*/*.png")
    assert generated.run("generate") == [0]
    assert lost.read_bytes() == content
    assert others.items() < generated.times("data/generated/*/*/*.png").items()


def test_label_free_pictures_are_the_same_when_the_grades_are_permuted(generated):
    before = {name: pictures(generated, name) for name in ("free", "graded")}
    for name in ("source", "teacher"):
        table = folder(generated, name) / "labels.csv"
        rows = [{**row, "grade": (int(row["grade"]) + 2) % 5} for row in read_csv(table)]
        write_csv(table, list(rows[0]), (row.values() for row in rows))
    discard(generated, "generators", "data/generated")
    assert not any(generated.run(*GENERATION_STAGES))
    assert pictures(generated, "free") == before["free"]
    assert not pictures(generated, "graded").items() & before["graded"].items()


def test_no_test_eye_reaches_a_generator_nor_does_a_patient_who_has_a_copy_of_one(
    generated, monkeypatch
):
    teacher, source = manifest(generated, "teacher"), manifest(generated, "source")
    tested = next(
        sample for sample in source.samples if sample.subset == "test" and sample.grade == 3
    )
    leaky = [dataset_manifest.samples[0] for dataset_manifest in (teacher, source)]
    for dataset_manifest, eye, size in zip((teacher, source), leaky, (96, 72), strict=True):
        copy = Image.open(source.root / tested.images[0]).resize((size, size), Image.LANCZOS)
        copy.save(dataset_manifest.root / eye.images[0])
    assert generated.run("manifest") == [0]
    read = set()
    monkeypatch.setattr(
        denoising, "prepare", lambda path, how: read.add(path) or prepare(path, how)
    )
    assert generated.run("base", "generator") == [0, 0]
    assert read == {
        dataset_manifest.root / image
        for dataset_manifest, eye in zip((teacher, source), leaky, strict=True)
        for sample in dataset_manifest.samples
        for image in sample.images
        if sample.subset == "train" and sample.patient != eye.patient
    }
    # The pictures of the generators that have been replaced go with them.
    assert generated.run("generate", "assemble") == [0, 0]
    assert len(list(folder(generated, "graded").iterdir())) == 5


def test_a_killed_generator_does_not_encode_its_photographs_again(generated, monkeypatch):
    (kept,) = generated.output.glob("generators/v2-*")
    weights = GENERATOR.read(kept)["weights_sha256"]
    shutil.rmtree(kept)
    with monkeypatch.context() as patch:
        patch.setattr(DreamBooth, "step", failing(KeyboardInterrupt))
        assert generated.run("generator") == [130]
    monkeypatch.setattr(stages, "encode_files", failing(AssertionError))
    assert generated.run("generator") == [0]
    assert GENERATOR.read(kept)["weights_sha256"] == weights
    assert not list(generated.output.glob("checkpoints/*"))


def test_lora_and_guidance_run_from_end_to_end(generated):
    settings = {"tuning": {"lora_rank": 2}, "sampling": {"guidance": 3}}
    before = pictures(generated, "free")
    generated.write_generation_study(settings, **only("free"))
    assert not any(generated.run("generator", "generate", "assemble"))
    assert not pictures(generated, "free").items() & before.items()
    sizes = sorted(
        path.stat().st_size for path in generated.output.glob("generators/v2-*/weights*")
    )
    assert 20 * sizes[0] < sizes[1]


def test_a_base_laid_out_like_stable_diffusion_1_5_trains_and_generates_in_bfloat16(generated):
    """With its scheduler, its noise prediction, and an autoencoder that shrinks eight times."""
    torch.manual_seed(0)
    pipeline = build_tiny(32)
    vae = AutoencoderKL(
        block_out_channels=(2,) * 4,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        norm_num_groups=1,
    )
    scheduler = PNDMScheduler(
        1000, 0.00085, 0.012, "scaled_linear", skip_prk_steps=True, steps_offset=1
    )
    pipeline.register_modules(vae=vae, scheduler=scheduler)
    pipeline.save_pretrained(generated.folder / "model")
    sampling = {"guidance": 7.5, "strength": 0.8, "steps": 4}
    generated.write_generation_study(
        {"base": "model", "tuning": {"lora_rank": 2}, "sampling": sampling},
        compute={"precision": "bfloat16"},
        **only("free"),
    )
    assert not any(generated.run("base", "generator", "generate", "assemble"))
    assert len(set(pictures(generated, "free").values())) == 130
    assert Image.open(min(folder(generated, "free").glob("*/*.png"))).size == (32, 32)


def test_a_model_with_segmenters_trains_on_generated_views(generated):
    changes = {
        "tables": {"main": {"rows": ["paragraph"]}},
        "segmenters": {"default": {"lesions": {"samples": 16}, "disc": None, "fovea": None}},
    }
    study = merge(LESION_STUDY, only("free"), changes)
    study["figures"] = {"views": None}
    generated.write_generation_study(**study, recipes={"default": {"epochs": 1}})
    assert not any(generated.run("manifest", "segmenter", "findings", "split", "cache"))
    assert not any(generated.run("train", "predict"))
    (stored,) = generated.output.glob("predictions/*paragraph*/free")
    assert len(RunPredictions.load(stored).test.ids) == 50


@pytest.mark.parametrize("leak", [True, False])
def test_the_probe_finds_a_planted_leak_and_no_other(generated, monkeypatch, leak):
    """The views are the photograph itself, and so show the true grade: that is no leak."""

    def write(self, batch):
        for picture in batch:
            pixels = prepare(picture.photograph, self._spec.set.preparation).pixels
            if leak:
                pixels[12:20, 12:20] = np.unpackbits(np.uint8(self._spec.grade + 1))[-3:] * 255
            picture.file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(picture.file)

    monkeypatch.setattr(Synthesiser, "write", write)
    discard(generated, "data/generated")
    generated.write_generation_study(
        **only("probe"),
        recipes={"default": {"epochs": 8, "learning_rate": 0.01}},
    )
    assert not any(generated.run("generate", "assemble", "split", "cache", "train", "predict"))
    assert main(["table", *generated.options]) == 0
    (stored,) = generated.output.glob("predictions/*/probe")
    kappa = RunPredictions.load(stored).test.scores.summary["kappa"]
    assert kappa > 0.7 if leak else abs(kappa) < 0.2
    verdict = "the views leak the grade" if leak else "no leak is found"
    assert verdict in (generated.output / "tables/main.md").read_text()


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def refusal(project, capsys, stage):
    capsys.readouterr()
    assert project.run(stage) == [1]
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("stage", "where", "discarded", "setting"),
    [
        ("generator", (DreamBooth, "step"), "generators/v2-*", "micro_batch_size"),
        ("generator", (stages, "encode_files"), "generators/v2-*", "generators.default.tuning"),
        ("generate", (Synthesiser, "write"), "data/generated", "default.sampling.batch_size"),
    ],
)
def test_a_lack_of_gpu_memory_names_the_setting(
    generated, capsys, monkeypatch, stage, where, discarded, setting
):
    shutil.rmtree(next(generated.output.glob(discarded)))
    monkeypatch.setattr(*where, failing(torch.OutOfMemoryError))
    assert setting in refusal(generated, capsys, stage)


def test_8_bit_adam_without_cuda_names_the_setting(generated, capsys):
    generated.write_generation_study({"tuning": {"optimiser": "adamw_8bit"}})
    assert "generators.default.tuning.optimiser to adamw" in refusal(generated, capsys, "generator")


def test_a_source_whose_test_set_is_drawn_gives_no_class_images(generated, capsys):
    drawn = {"source": {"split": {"test_on": []}}}
    generated.write_generation_study(datasets=drawn)
    assert "tuning.prior_weight to 0" in refusal(generated, capsys, "generator")
    generated.write_generation_study({"tuning": {"prior_weight": 0}}, datasets=drawn)
    assert generated.run("generator") == [0]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache, and no network."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


@pytest.mark.parametrize("base", ["my model", "owner/model"])
def test_a_base_model_is_a_folder_or_a_name_on_the_hub(generated, hub, base):
    before, commit = pictures(generated, "free"), "0" * 40
    cached = hub / "models--owner--model"
    copy = cached / "snapshots" / commit if "/" in base else generated.folder / base
    shutil.copytree(next(generated.output.glob("generators/tiny-*")), copy)
    (cached / "refs").mkdir(parents=True)
    (cached / "refs/main").write_text(commit)
    generated.write_generation_study({"base": base}, **only("free"))
    assert not any(generated.run("base", "generator", "generate", "assemble"))
    assert pictures(generated, "free") == before


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("hub", "cannot be had from the hub"),
        ("absent", "has no model_index.json"),
        ("cut", "does not load"),
        ("pickled", "does not load"),
        ("flow", "no plain text-to-image model"),
    ],
)
def test_a_base_model_that_cannot_be_used_names_the_setting(generated, hub, capsys, fault, cause):
    copy = generated.folder / "model"
    if fault != "absent":
        shutil.copytree(next(generated.output.glob("generators/tiny-*")), copy)
        (weights,) = copy.glob("unet/*.safetensors")
    if fault == "cut":
        weights.write_bytes(weights.read_bytes()[:-100])
    elif fault == "pickled":
        weights.rename(weights.with_suffix(".bin"))
    elif fault == "flow":
        config = copy / "scheduler/scheduler_config.json"
        config.write_text(json.dumps({**json.loads(config.read_text()), "prediction_type": "flow"}))
    generated.write_generation_study({"base": "no/such-model" if fault == "hub" else "model"})
    message = refusal(generated, capsys, "base")
    assert "generators.default.base" in message
    assert cause in message
