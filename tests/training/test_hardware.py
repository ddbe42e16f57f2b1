import platform
import subprocess
import sys

import pytest
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.eyes import RunData
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.training import hardware
from fundusgraph.training.allocator import keep_freed_memory
from fundusgraph.training.stages import predict_run, train_run


@pytest.mark.parametrize(
    ("abilities", "precision"),
    [
        ({"avx2": True, "avx512_f": True, "avx512_bf16": False}, torch.float32),
        ({"avx512_bf16": True}, torch.bfloat16),
        ({"amx_bf16": True}, torch.bfloat16),
    ],
)
def test_a_cpu_gets_bfloat16_only_if_it_has_it(monkeypatch, abilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: abilities)
    assert hardware.set_up_hardware("cpu").precision == precision
    assert hardware.set_up_hardware("cpu", "float16").precision == torch.float16


@pytest.mark.parametrize(("major", "precision"), [(7, torch.float16), (8, torch.bfloat16)])
def test_a_gpu_gets_bfloat16_from_ampere_on(monkeypatch, major, precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    assert hardware.set_up_hardware() == hardware.Hardware(torch.device("cuda"), precision)


def test_a_job_that_was_given_a_gpu_does_not_fall_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("SLURM_JOB_GPUS", "3")
    with pytest.raises(ConfigError, match="given a GPU"):
        hardware.set_up_hardware()


def test_a_gpu_that_is_not_there_is_explained():
    with pytest.raises(ConfigError, match="device=cpu"):
        hardware.set_up_hardware("cuda:99")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_freed_block_is_kept_and_not_faulted_in_again():
    program = """
import resource
from fundusgraph.training.allocator import keep_freed_memory
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * 2**27
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
faults(); stock = faults(); keep_freed_memory(); faults(); print(stock, faults())
"""
    stock, kept = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert kept < stock / 10


def test_a_users_own_malloc_settings_are_left_alone(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "131072")
    assert not keep_freed_memory()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", ["auto", "float32", "float16"])
def test_a_model_trained_on_cuda_predicts_alike_on_the_cpu(finished, precision):
    study = finished.study(rows="mvgfdr", splits=1)
    (run,) = study.runs.values()
    data, results = RunData(study.layout, run), []
    train_run(data, hardware.set_up_hardware("cuda", precision))
    for device in ("cuda", "cpu"):
        predict_run(data, hardware.set_up_hardware(device))
        results.append(RunPredictions.load(study.layout.predictions(run)).test.probabilities)
    assert results[0] == pytest.approx(results[1], abs=5e-3)
