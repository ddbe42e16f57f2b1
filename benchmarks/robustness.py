"""How the ready grader's answers change when DeepDRiD's test photographs are altered."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fundusgraph.core.files import write_text
from fundusgraph.data.datasets.deepdrid import read_deepdrid
from fundusgraph.data.images import Pixels, read_photograph
from fundusgraph.grading import Result, grade

Change = Callable[[Pixels], np.ndarray]


def _hazy(share: float) -> Change:
    return lambda pixels: (
        (pixels.max(axis=2, keepdims=True) > 12) * ((1 - share) * pixels + share * 200)
    )


# Each fault at a strength that the quality check may let pass, and at one that it should not.
FAULTS: dict[str, Change] = {
    **{
        f"blur {sigma}": lambda pixels, s=sigma: cv2.GaussianBlur(pixels, (0, 0), s)
        for sigma in (1, 3)
    },
    **{f"exposure {gain}": lambda pixels, g=gain: pixels * g for gain in (0.25, 0.5, 1.6, 2.5)},
    **{f"haze {share}": _hazy(share) for share in (0.4, 0.75)},
}


def graded(files: Sequence[Path], change: Change, suffix: str = "png") -> list[Result]:
    """Alter the photographs, and grade each as a separate eye, which is the harder case."""
    with tempfile.TemporaryDirectory() as folder:
        for number, file in enumerate(files):
            pixels = np.rint(change(read_photograph(file))).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(Path(folder, f"photo{number:05}x.{suffix}"), quality=92)
        return grade(None, folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.robustness", description=__doc__)
    add = parser.add_argument
    add("--data-root", type=Path, default=os.environ.get("FUNDUSGRAPH_DATA", "data"))
    add("--eyes", type=int, default=100, help="how many to save again and to mirror")
    add("--spoilt", type=int, default=20, help="how many referable ones to spoil")
    add("--out", type=Path, default="results/robustness.json")
    options = parser.parse_args()

    manifest = read_deepdrid(options.data_root / "DeepDRiD")
    tested = [eye for eye in manifest.samples if eye.subset == "validation"]
    eyes = [tested[at] for at in np.random.default_rng(0).permutation(len(tested))[: options.eyes]]
    files = [manifest.root / eye.images[0] for eye in eyes]
    before = graded(files, lambda pixels: pixels)
    measured: dict[str, object] = {"eyes": len(eyes)}
    for name, after in {
        "saved_again": graded(files, lambda pixels: pixels, "jpg"),
        "mirrored": graded(files, lambda pixels: pixels[:, ::-1]),
    }.items():
        pairs = zip(before, after, strict=True)
        measured[f"changed_when_{name}"] = sum(a.prediction != b.prediction for a, b in pairs)

    # The mildest disease that was caught is what a fault hides first.
    caught = [n for n, eye in enumerate(eyes) if eye.grade >= 2 and not before[n].cleared]
    mildest = [files[n] for n in sorted(caught, key=lambda n: before[n].p_referable)]
    mildest = mildest[: options.spoilt]
    measured["spoilt_eyes"] = len(mildest)
    for name, change in FAULTS.items():
        results = graded(mildest, change)
        measured[name] = {
            "cleared": sum(result.cleared for result in results),
            "poor": sum(not result.quality or bool(result.quality.fault) for result in results),
        }
    write_text(options.out, text := json.dumps(measured, indent=1) + "\n")
    print(text, end="")


if __name__ == "__main__":
    main()
