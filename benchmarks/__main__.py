"""Run the benchmarks, and write the results as JSON."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.grading import grade_efficiency
from benchmarks.inputs import cached_eyes, full_size_photographs, input_speedup, loop_speedup
from benchmarks.steps import (
    RECIPE,
    allocator_speedup,
    eyegraph_step_cost,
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
# `loop_speedup` trains for twelve epochs, which on a CPU must be short.
CPU_LOOP_EYES = 64
NAMES = (
    "scale",
    "input_speedup",
    "loop_speedup",
    "grade_efficiency",
    "loop_efficiency",
    "mvgfdr_step_cost",
    "paragraph_step_cost",
    "eyegraph_step_cost",
    "allocator_speedup",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--data-root", type=Path, default=os.environ.get("FUNDUSGRAPH_DATA", "data")
    )
    parser.add_argument("--out", type=Path, default="results/bench.json")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="which to run")
    options = parser.parse_args()

    # `loop_speedup` has the precision that a study would train in.
    mixed = set_up_hardware(options.device)
    hardware = replace(mixed, precision=torch.float32)
    results, seconds = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        files, source = full_size_photographs(options.data_root, scratch)
        say(f"Photographs: {source}.")
        eyes = cached_eyes(files, EPOCH_EYES, RECIPE, scratch / "cache")
        looped = eyes.take(np.arange(CPU_LOOP_EYES)) if mixed.device.type == "cpu" else eyes
        benchmarks = {
            "scale": _scale,
            "input_speedup": lambda: input_speedup(files, eyes, RECIPE),
            "loop_speedup": lambda: loop_speedup(files, looped, RECIPE, mixed),
            "grade_efficiency": lambda: grade_efficiency(files, RECIPE, hardware, scratch),
            "loop_efficiency": lambda: loop_speeds(eyes, hardware, scratch),
            "mvgfdr_step_cost": lambda: mvgfdr_step_cost(hardware),
            "paragraph_step_cost": lambda: paragraph_step_cost(hardware),
            "eyegraph_step_cost": lambda: eyegraph_step_cost(hardware),
            "allocator_speedup": allocator_speedup,
        }
        for name in sorted(set(options.only), key=NAMES.index):
            started = time.perf_counter()
            results[name] = benchmarks[name]()
            seconds[name] = round(time.perf_counter() - started)

    scale, speeds = results.pop("scale", None), results.pop("loop_efficiency", None)
    ratios = {name: comparison.ratio for name, comparison in results.items()}
    if speeds:
        ratios["loop_efficiency"] = speeds["epoch"] / speeds["bare"]
    on_gpu = hardware.device.type == "cuda"
    measured = {
        **ratios,
        "hardware": {**hardware.describe(), "system": platform.system()},
        "peak_memory_mb": peak_memory_mb(),
        "peak_gpu_memory_mb": round(torch.cuda.max_memory_allocated() / 2**20) if on_gpu else None,
        "photographs": source,
        "loop_speedup_precision": mixed.describe()["precision"],
        "seconds": seconds,
        "scale": scale,
        "details": {
            "images_per_second": speeds,
            **{key: asdict(comparison) for key, comparison in results.items()},
        },
    }
    write_text(options.out, json.dumps(measured, indent=1) + "\n")
    for key, ratio in ratios.items():
        print(f"{key:<20}{ratio:7.3f}")
    say(f"Written to {options.out}.")


def _scale() -> dict:
    # In a process without torch, whose memory would count towards each peak.
    return json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.scale"]))


if __name__ == "__main__":
    main()
