"""Time and memory on large inputs. `python -m benchmarks.scale` runs it."""

import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import peak_memory_mb
from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.progress import say
from fundusgraph.data.cache import build_cache
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.signature import LENGTH
from fundusgraph.data.labels import read_labels
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import photograph
from fundusgraph.data.splits import draw_splits
from fundusgraph.study.dataset_specs import LabelTable
from fundusgraph.study.recipe import BackboneSpec, Preparation, Recipe
from fundusgraph.study.split_protocol import SplitProtocol

PHOTOGRAPHS = 350_000
PLANTED = 1000

Measurements = dict[str, float]


def measure_scale() -> dict[str, Measurements]:
    """Run each job in a separate process, so that the peak memory is that job's."""
    work = {
        "read_and_split": (read_and_split, PHOTOGRAPHS),
        "copy_search": (search_copies, PHOTOGRAPHS),
        "cache_500": (cache, 500),
        "cache_4000": (cache, 4000),
        "grade_100": (grade_with_page, 100),
        "grade_1000": (grade_with_page, 1000),
    }
    measured = {}
    for name, job in work.items():
        say(f"Scale: {name}")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured[name] = pool.submit(_in_scratch, *job).result()
    return measured


def _in_scratch(work: Callable[[Path, int], Measurements], count: int) -> Measurements:
    with tempfile.TemporaryDirectory() as scratch:
        return {**work(Path(scratch), count), "peak_memory_mb": peak_memory_mb()}


def read_and_split(folder: Path, count: int) -> Measurements:
    """Time the slowest kind of label table: bare ids, which are looked up among the files."""
    (folder / "images").mkdir()
    for n in range(count):
        (folder / f"images/{n:07}.jpg").touch()
    rows = ((f"{n:07}", n // 4 % 5, n // 8, "LR"[n // 4 % 2], n % 4) for n in range(count))
    write_csv(folder / "labels.csv", ("image", "grade", "patient", "eye", "view"), rows)
    started = time.perf_counter()
    manifest = read_labels(LabelTable(folder / "labels.csv"))
    for seed, split in enumerate(draw_splits(manifest, SplitProtocol(()), range(1, 6))):
        split.save(folder / f"split{seed}", "")
    return {"photographs": len(manifest.images), "seconds": time.perf_counter() - started}


def search_copies(_: Path, count: int) -> Measurements:
    """Time the search among signatures of cosine 0.3, with planted copies of cosine 0.9."""
    rng = np.random.default_rng(0)
    common = 0.65 * rng.standard_normal(LENGTH)
    signatures = {}
    for n in range(count - PLANTED):
        values = common + rng.standard_normal(LENGTH)
        signatures[f"{n}"] = np.rint(18 * values).astype(np.int8).tobytes()
        if n < PLANTED:
            values += 0.58 * rng.standard_normal(LENGTH)
            signatures[f"{n} again"] = np.rint(18 * values).astype(np.int8).tobytes()
    started = time.perf_counter()
    groups = group_copies(signatures)
    seconds = time.perf_counter() - started
    found = sum(groups.get(f"{n} again") == f"{n}" for n in range(PLANTED))
    return {"seconds": seconds, "recall": found / PLANTED, "false": len(groups) - 2 * found}


def cache(folder: Path, count: int) -> Measurements:
    _phantom(folder / "eye.jpg")
    names = [f"{n}.jpg" for n in range(count)]
    for name in names:
        (folder / name).hardlink_to(folder / "eye.jpg")
    samples = [Sample(name, name, "train", 0, (name,)) for name in names]
    manifest = Manifest(folder, samples, checksums={name: name for name in names})
    started, busy = time.perf_counter(), time.process_time()
    build_cache(manifest, Preparation(224), folder / "cache", os.cpu_count() or 1)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "cores_busy": (time.process_time() - busy) / seconds}


def grade_with_page(folder: Path, count: int) -> Measurements:
    """Time grading with a small network, beside which any growth with the folder would show."""
    from benchmarks.grading import folder_of_eyes, untrained_model
    from fundusgraph.grading import grade

    recipe = Recipe(BackboneSpec("resnet10t", options={"channels": [32] * 4}), Preparation(64))
    model = untrained_model(folder / "model", recipe, 2)
    source = folder_of_eyes(folder / "eyes", [_phantom(folder / "eye.jpg")], count, 2)
    started = time.perf_counter()
    grade(model, source, folder / "grades", device="cpu")
    return {"seconds": time.perf_counter() - started}


def _phantom(path: Path) -> Path:
    rng = np.random.default_rng(0)
    Image.fromarray(photograph(grow_eye(rng, 3, 1, left=True), 0, 512, rng).pixels).save(path)
    return path


if __name__ == "__main__":
    print(json.dumps(measure_scale(), indent=1))
