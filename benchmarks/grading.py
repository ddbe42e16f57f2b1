"""The cost of grading files, beside that of the network alone."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from benchmarks.timing import Comparison, compare
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.intake import Reading, read_input
from fundusgraph.grading.output import claim, write_tables
from fundusgraph.grading.results import Result
from fundusgraph.grading.trained import open_models
from fundusgraph.models import Batch
from fundusgraph.models.factory import build_from_recipe
from fundusgraph.study.dataset_specs import ICDR
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import ModelSpec
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.model_folder import load_model, save_model

MVGFDR = ModelSpec("fundusgraph.models.mvgfdr:MVGFDR")
VIEWS, EYES = 4, 64


def untrained_model(folder: Path, recipe: Recipe, views: int) -> Path:
    """Write a model folder with random weights, on which speed does not depend."""
    weights = build_from_recipe(MVGFDR, recipe, views, len(ICDR), pretrained=False).state_dict()
    settings = {"model": asdict(MVGFDR), "recipe": recipe.settings, "views": [*range(views)]}
    record = {"run": "untrained", "dataset": "none", "training_eyes": 0, "epoch": 0}
    record |= {"settings": settings, "grades": ICDR, "synthetic": True}
    save_model(folder, weights, [{"epoch": 0}], record)
    return folder


def folder_of_eyes(folder: Path, files: Sequence[Path], eyes: int, views: int) -> Path:
    """Make a folder of eyes, as symbolic links that cycle through `files`."""
    folder.mkdir()
    for n in range(eyes * views):
        link = folder / f"{n // views}_left_{n % views + 1}.jpg"
        link.symlink_to(files[n % len(files)].absolute())
    return folder


def grade_folder(grader: Grader, source: Path, out: Path) -> list[Result]:
    """Grade a folder, from listing it to writing grades.csv."""
    with claim(out, source, page=False, labelled=False):
        results = grader.grade(read_input(source, grader.model, Reading()))
        write_tables(out, results, grader, None, page=False)
    return results


def grade_efficiency(
    files: Sequence[Path], recipe: Recipe, hardware: Hardware, scratch: Path
) -> Comparison:
    """The bare network's time over that from listing the folder to writing grades.csv."""
    folder = untrained_model(scratch / "model", recipe, VIEWS)
    source = folder_of_eyes(scratch / "eyes", files, EYES, VIEWS)
    grader, network = Grader(open_models([folder]), hardware), hardware.place(load_model(folder))
    eyes, size = recipe.batch_size, recipe.preparation.size
    with hardware.device:
        images = torch.rand(eyes, VIEWS, size, size, 3).permute(0, 1, 4, 2, 3)
        batch = Batch(("",) * eyes, images, torch.ones(eyes, VIEWS, dtype=torch.bool))

    @torch.no_grad()
    def bare() -> None:
        for _ in range(EYES // eyes):
            network(batch).probabilities.cpu()

    def whole() -> None:
        results = grade_folder(grader, source, scratch / "grades")
        assert [sum(map(bool, result.used)) for result in results] == [VIEWS] * EYES

    return compare("grade_efficiency", bare, whole, rounds=7, warm_up=1)
