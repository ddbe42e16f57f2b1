"""What the ready grader costs: arithmetic, time and memory."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.grading import folder_of_eyes, grade_folder
from benchmarks.inputs import full_size_photographs
from benchmarks.timing import compare
from fundusgraph.core.files import write_text
from fundusgraph.data.preparation import prepare
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.trained import open_models
from fundusgraph.models import Batch, GradingModel
from fundusgraph.study.ready import ready_grader
from fundusgraph.training.hardware import set_up_hardware

EYES, VIEWS = 4, 2


def multiply_adds(network: GradingModel, size: int) -> int:
    """Count them for a picture that is retina to its corners, which no round field exceeds."""
    batch = Batch(("",), torch.ones(1, 1, 3, size, size), torch.ones(1, 1, dtype=torch.bool))
    # The counter does not see into the fused kernel.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(batch)
    return counter.get_total_flops() // 2


def whole_command(source: Path, out: Path, *options: str) -> dict[str, float]:
    """Time `fundusgraph grade` in a separate process, from its start to its end."""
    command = [sys.executable, "-m", "fundusgraph", "grade", source, "--out", out, *options]
    started = time.time()
    with subprocess.Popen(command) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return {
        "seconds_to_grades": round((out / "grades.csv").stat().st_mtime - started, 1),
        "seconds": round(time.time() - started, 1),
        "peak_memory_mb": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ready", description=__doc__)
    add = parser.add_argument
    add("--data-root", type=Path, default=os.environ.get("FUNDUSGRAPH_DATA", "data"))
    add("--out", type=Path, default="results/ready-bench.json")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        files, source = full_size_photographs(options.data_root, scratch)
        # Before this process grows, as a child starts with its parent's peak.
        many = folder_of_eyes(scratch / "many", files, eyes=2, views=16)
        commands = {
            "one_photograph": whole_command(files[0], scratch / "one"),
            "two_eyes_of_16_photographs": whole_command(many, scratch / "all"),
        }
        hardware = set_up_hardware("cpu", "float32")
        grader = Grader(open_models([ready_grader()]), hardware)
        (network,), preparation = grader.networks, grader.model.recipe.preparation
        eyes = folder_of_eyes(scratch / "eyes", files, EYES, VIEWS)
        pixels = np.stack([prepare(path, preparation).pixels for path in sorted(eyes.iterdir())])
        images = torch.from_numpy(pixels).permute(0, 3, 1, 2).unflatten(0, (EYES, VIEWS)) / 255
        batch = Batch(("",) * EYES, images, torch.ones(EYES, VIEWS, dtype=torch.bool))
        ratio = compare(
            "grade_efficiency",
            lambda: network(batch),
            lambda: grade_folder(grader, eyes, scratch / "grades"),
            rounds=5,
            warm_up=1,
        )
    measured = {
        "hardware": hardware.describe(),
        "photographs": source,
        "multiply_adds": multiply_adds(network, preparation.size),
        "grade_efficiency": ratio.ratio,
        "quartiles": ratio.quartiles,
        "photographs_per_second": EYES * VIEWS / ratio.seconds[1],
        **commands,
    }
    write_text(options.out, text := json.dumps(measured, indent=1) + "\n")
    print(text, end="")


if __name__ == "__main__":
    main()
