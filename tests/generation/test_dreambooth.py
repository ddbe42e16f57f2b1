import copy
from dataclasses import replace

import pytest
import torch
from diffusers import DDPMScheduler

from fundusgraph.core.errors import TrainingError
from fundusgraph.core.formats import GENERATOR
from fundusgraph.generation import dreambooth
from fundusgraph.generation.denoising import NoisedBatch, embed_prompts, noise_schedule
from fundusgraph.generation.dreambooth import DreamBooth, EncodedImages
from fundusgraph.generation.tiny import build_tiny
from fundusgraph.generation.weights import load_generator, tunable_unet, tuned_weights
from fundusgraph.study.dataset_specs import GeneratorSpec
from fundusgraph.study.generation import Tuning
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.model_folder import write_weights
from tests.helpers import Project

CPU = Hardware(torch.device("cpu"), torch.float32)
KINDS = pytest.mark.parametrize("lora_rank", [None, 2], ids=["whole", "lora"])


@pytest.fixture(scope="module")
def base():
    torch.manual_seed(0)
    pipeline = build_tiny(8)
    for network in (pipeline.unet, pipeline.vae, pipeline.text_encoder):
        network.requires_grad_(False)
    return pipeline


@pytest.fixture(scope="module")
def generators(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("study")).write_generation_study()
    return next(iter(project.study().bases.values()))


def moments(count, level):
    means = level + 0.1 * torch.randn(
        count, 4, 8, 8, generator=torch.Generator().manual_seed(count)
    )
    return torch.stack([means, torch.full_like(means, 0.01)], dim=1)


@pytest.fixture
def prepared(base, generators):
    def prepare(hardware=CPU, **settings):
        tuning = replace(Tuning(6, 2, 0.01, "adamw"), **settings)
        spec = GeneratorSpec(replace(generators, tuning=tuning), 1, 3)
        text = embed_prompts(base, [spec.prompt, spec.class_prompt])
        classes = moments(7, -1) if tuning.prior_weight else moments(0, 0)
        data = EncodedImages(moments(9, 1), classes, moments(3, 1), text)
        unet = tunable_unet(base, tuning, 0).to(hardware.device)
        return DreamBooth(unet, noise_schedule(base), spec, data, hardware), unet, spec

    return prepare


def changed(before, after):
    return {name for name in before if not torch.equal(before[name], after[name])}


@KINDS
def test_tuning_lowers_the_held_out_loss_and_changes_only_what_it_should(
    base, prepared, tmp_path, lora_rank
):
    frozen = torch.nn.ModuleList([base.unet, base.vae, base.text_encoder])
    booth, unet, _ = prepared(steps=30, lora_rank=lora_rank)
    before, frozen_before = (copy.deepcopy(network.state_dict()) for network in (unet, frozen))
    history = booth.fit(Checkpoint(tmp_path, ""))
    assert [row["step"] for row in history] == [0, 30]
    assert history[-1]["held_out_loss"] < 0.97 * history[0]["held_out_loss"]
    assert not changed(frozen_before, frozen.state_dict())
    adapter = {name for name in before if ".lora_" in name}
    assert len(adapter) == (2 * 4 * 2 if lora_rank else 0)  # Attentions, projections, factors.
    assert changed(before, unet.state_dict()) == (adapter or set(before))


@KINDS
def test_a_saved_generator_answers_as_the_tuned_one_did(base, prepared, tmp_path, lora_rank):
    booth, unet, spec = prepared(lora_rank=lora_rank)
    booth.fit(Checkpoint(tmp_path, ""))
    checksum = write_weights(tmp_path, tuned_weights(unet, spec.set.tuning))
    GENERATOR.write(tmp_path, {"settings": spec.settings, "weights_sha256": checksum})
    pipelines = [load_generator(tmp_path, base)]
    if lora_rank:  # As somebody would who has only diffusers.
        pipelines.append(copy.deepcopy(base))
        pipelines[-1].load_lora_weights(tmp_path, weight_name="weights.safetensors")
    question = (torch.randn(1, 4, 8, 8), 300, embed_prompts(base, [spec.prompt]))
    answer = unet(*question).sample
    assert (answer - base.unet(*question).sample).abs().max() > 0.01
    for pipeline in pipelines:
        torch.testing.assert_close(pipeline.unet(*question).sample, answer, atol=1e-4, rtol=0)


def test_the_loss_is_the_instances_plus_the_weighted_classes_each_under_its_prompt(
    base, prepared, monkeypatch
):
    booth, _, spec = prepared(prior_weight=0.25)
    batches, draw = [], NoisedBatch.draw
    monkeypatch.setattr(
        NoisedBatch,
        "draw",
        lambda *arguments: batches.append((arguments[1], draw(*arguments))) or batches[-1][1],
    )
    loss = booth.step(0)
    ((drawn, noised),) = batches
    assert drawn[:, 0].mean(dim=(1, 2, 3)).round().tolist() == [1, 1, -1, -1]
    errors = [
        (
            base.unet(noised.noisy[[n]], noised.timesteps[n], embed_prompts(base, [prompt])).sample
            - target
        )
        for n, (prompt, target) in enumerate(
            zip([spec.prompt] * 2 + [spec.class_prompt] * 2, noised.target, strict=True)
        )
    ]
    a, b, c, d = (error.square().mean().item() for error in errors)
    assert loss == pytest.approx((a + b) / 2 + 0.25 * (c + d) / 2, rel=1e-5)


@pytest.mark.parametrize("kind", ["epsilon", "v_prediction"])
def test_the_target_gives_back_the_latent(kind):
    schedule, clean = DDPMScheduler(prediction_type=kind), moments(5, 1).double()
    clean[:, 1] = 0
    noised = NoisedBatch.draw(schedule, clean, torch.Generator().manual_seed(0))
    signal = schedule.alphas_cumprod[noised.timesteps].view(-1, 1, 1, 1)
    kept, lost = signal.sqrt(), (1 - signal).sqrt()
    found = (noised.noisy - lost * noised.target) / kept
    if kind == "v_prediction":
        found = kept * noised.noisy - lost * noised.target
    torch.testing.assert_close(found, clean[:, 0].float(), atol=1e-3, rtol=0)


@KINDS
@pytest.mark.parametrize("saving", [{"micro_batch_size": 3}, {"gradient_checkpointing": True}])
def test_saving_memory_changes_neither_the_gradients_nor_the_id(prepared, lora_rank, saving):
    gradients, ids = [], set()
    for settings in ({}, saving):
        booth, unet, spec = prepared(lora_rank=lora_rank, **settings)
        booth.step(0)
        gradients.append(torch.cat([p.grad.ravel() for p in unet.parameters() if p.requires_grad]))
        ids.add(spec.id)
    assert gradients[0].abs().max() > 0
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)
    assert len(ids) == 1


def interrupted_and_whole(prepared, folder, monkeypatch, **settings):
    """Weights and history of a run that was killed in its fourth step, and of one that was not."""
    monkeypatch.setattr(dreambooth, "CHECKPOINT_SECONDS", 0)
    booth, *_ = prepared(**settings)
    step = booth.step
    monkeypatch.setattr(booth, "step", lambda n: step(n) if n < 3 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        booth.fit(Checkpoint(folder / "killed", ""))
    assert len(Checkpoint(folder / "killed", "").load()["losses"]) == 3
    for name in ("killed", "whole"):
        booth, unet, _ = prepared(**settings)
        history = booth.fit(Checkpoint(folder / name, ""))
        yield unet.state_dict(), history


@KINDS
@pytest.mark.parametrize("optimiser", ["adamw", "adamw_8bit"])
def test_a_killed_run_ends_as_an_unbroken_one(
    prepared, tmp_path, monkeypatch, lora_rank, optimiser
):
    """bitsandbytes has a slow form of 8-bit Adam for the CPU, which will do to test its state."""
    if optimiser == "adamw_8bit":
        pytest.importorskip("bitsandbytes")
    settings = {"lora_rank": lora_rank, "optimiser": optimiser}
    resumed, whole = interrupted_and_whole(prepared, tmp_path, monkeypatch, **settings)
    assert not changed(resumed[0], whole[0])
    assert resumed[1] == whole[1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_8_bit_adam_learns_on_cuda(prepared, tmp_path, precision):
    hardware = Hardware(torch.device("cuda"), precision)
    booth, *_ = prepared(hardware, steps=30, optimiser="adamw_8bit")
    history = booth.fit(Checkpoint(tmp_path, ""))
    assert history[-1]["held_out_loss"] < 0.9 * history[0]["held_out_loss"]


def test_a_diverging_run_names_its_rate(prepared, tmp_path):
    booth, *_ = prepared(learning_rate=1e30, prior_weight=0)
    with pytest.raises(TrainingError, match=r"generators\.default\.tuning\.learning_rate"):
        booth.fit(Checkpoint(tmp_path, ""))
