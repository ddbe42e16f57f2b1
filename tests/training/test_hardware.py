import os
import platform
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.data.eyes import RunData
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.study.placement import GIVEN_GPU
from fundusgraph.training import hardware
from fundusgraph.training.hardware import keep_freed_memory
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


@pytest.fixture
def one_gpu(monkeypatch):
    """Gathers the names of the GPUs that are reserved."""
    claimed = []
    stand_ins = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "set_device": lambda _: None,
        "get_device_name": lambda _: "Stand-in",
        "get_device_capability": lambda _: (8, 0),
        "get_device_properties": lambda _: SimpleNamespace(uuid="its-uuid"),
    }
    for name, function in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(hardware, "gpu_fault", lambda _: "")
    monkeypatch.setattr(hardware, "claim_gpu", lambda *names: claimed.extend(names) or 0)
    return claimed


@pytest.mark.usefixtures("one_gpu")
@pytest.mark.parametrize(("major", "precision"), [(7, torch.float16), (8, torch.bfloat16)])
def test_a_gpu_gets_bfloat16_from_ampere_on(monkeypatch, major, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    assert hardware.set_up_hardware() == hardware.Hardware(torch.device("cuda"), precision)


@pytest.mark.usefixtures("one_gpu")
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_float32_on_a_gpu_is_not_rounded_to_tf32(precision):
    libraries = torch.backends.cudnn, torch.backends.cuda.matmul
    for library in libraries:
        library.allow_tf32 = True
    hardware.set_up_hardware("cuda", precision)
    assert [library.allow_tf32 for library in libraries] == [False, False]


def test_an_apple_gpu_is_taken_only_when_it_is_named(monkeypatch, capsys):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "get_name", lambda: "Apple M2")
    chosen = hardware.set_up_hardware("mps", job=True)
    assert chosen == hardware.Hardware(torch.device("mps"), torch.float32)
    assert "Device: mps (Apple M2), float32" in capsys.readouterr().err
    assert hardware.set_up_hardware().device.type != "mps"


@pytest.mark.parametrize(
    ("device", "message"), [("mps", "no Apple GPU.*device=cpu"), ("gpu", "Choose auto, cpu, mps")]
)
def test_a_device_that_cannot_be_had_is_explained(monkeypatch, device, message):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(ConfigError, match=message):
        hardware.set_up_hardware(device)


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:0"])
def test_a_job_reserves_even_a_lone_gpu_and_logs_it(one_gpu, capsys, device):
    hardware.set_up_hardware(device, job=True)
    assert one_gpu == ["its-uuid"]
    assert "Device: cuda:0 (Stand-in), bfloat16" in capsys.readouterr().err


@pytest.mark.usefixtures("one_gpu")
def test_a_gpu_that_is_listed_and_cannot_compute_is_explained(monkeypatch):
    monkeypatch.setattr(hardware, "gpu_fault", lambda _: "no kernel image is available")
    with pytest.raises(ConfigError, match="cannot use it: no kernel image"):
        hardware.set_up_hardware(job=True)


@pytest.mark.parametrize("sign", ["SLURM_JOB_GPUS", GIVEN_GPU, "nvidia-smi"])
def test_a_job_that_was_given_a_gpu_does_not_fall_back_to_the_cpu(monkeypatch, capsys, sign):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "gpu_fault", lambda _: "The NVIDIA driver is too old")
    monkeypatch.setattr(hardware, "local_gpus", lambda: int(sign == "nvidia-smi"))
    monkeypatch.setenv(sign, "1")
    with pytest.raises(ConfigError, match=r"given a GPU.*driver is too old.*device=cpu"):
        hardware.set_up_hardware(job=True)
    hardware.set_up_hardware("cpu", job=True)
    assert "Device: cpu" in capsys.readouterr().err


def test_grading_takes_the_cpu_where_torch_has_no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "local_gpus", lambda: 1)
    assert hardware.set_up_hardware().device.type == "cpu"


def test_a_gpu_that_is_not_there_is_explained():
    with pytest.raises(ConfigError, match="device=cpu"):
        hardware.set_up_hardware("cuda:99")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_freed_block_is_kept_and_not_faulted_in_again():
    program = """
import resource
from fundusgraph.training.hardware import keep_freed_memory
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * 2**27
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
faults(); stock = faults(); keep_freed_memory(); faults(); print(stock, faults())
"""
    untuned = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "GLIBC_"))}
    output = subprocess.check_output([sys.executable, "-c", program], env=untuned)
    stock, kept = map(int, output.split())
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
