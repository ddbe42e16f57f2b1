"""Run every benchmark, and write the results as JSON."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import torch

from benchmarks.grading import grade_efficiency
from benchmarks.inputs import cached_eyes, full_size_photographs, input_speedup
from benchmarks.steps import (
    RECIPE,
    allocator_speedup,
    loop_speeds,
    mvgfdr_step_cost,
    paragraph_step_cost,
)
from benchmarks.timing import peak_memory_mb
from fundusgraph.core.files import write_text
from fundusgraph.core.progress import say
from fundusgraph.training.hardware import set_up_hardware

# About as many as a split of the open study trains on.
EPOCH_EYES = 480


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--data-root", type=Path, default=os.environ.get("FUNDUSGRAPH_DATA", "data")
    )
    parser.add_argument("--out", type=Path, default="results/bench.json")
    options = parser.parse_args()

    # In a process without torch, whose memory would count towards each peak.
    scale = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.scale"]))
    hardware = set_up_hardware(precision="float32")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        files, source = full_size_photographs(options.data_root, scratch)
        say(f"Photographs: {source}.")
        eyes = cached_eyes(files, EPOCH_EYES, RECIPE, scratch / "cache")
        compared = {"input_speedup": input_speedup(files, eyes, RECIPE)}
        compared["grade_efficiency"] = grade_efficiency(files, RECIPE, hardware, scratch)
        speeds = loop_speeds(eyes, hardware, scratch)
    compared["mvgfdr_step_cost"] = mvgfdr_step_cost(hardware)
    compared["paragraph_step_cost"] = paragraph_step_cost(hardware)
    compared["allocator_speedup"] = allocator_speedup()

    ratios = {
        "loop_efficiency": speeds["epoch"] / speeds["bare"],
        **{k: v.ratio for k, v in compared.items()},
    }
    on_gpu = hardware.device.type == "cuda"
    measured = {
        **ratios,
        "hardware": {**hardware.describe(), "system": platform.system()},
        "peak_memory_mb": peak_memory_mb(),
        "peak_gpu_memory_mb": round(torch.cuda.max_memory_allocated() / 2**20) if on_gpu else None,
        "photographs": source,
        "scale": scale,
        "details": {
            "images_per_second": speeds,
            **{key: asdict(comparison) for key, comparison in compared.items()},
        },
    }
    write_text(options.out, json.dumps(measured, indent=1) + "\n")
    for key, ratio in ratios.items():
        print(f"{key:<20}{ratio:7.3f}")
    say(f"Written to {options.out}.")


if __name__ == "__main__":
    main()
