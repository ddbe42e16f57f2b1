"""DDR: graded photographs without patient ids, and lesion masks for some of them."""

from collections.abc import Iterator
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import find_file
from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Annotation, Manifest, Problem, Sample
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.readers.cells import grade_in, ungradable
from fundusgraph.data.readers.folders import Photographs, require
from fundusgraph.data.spreadsheet import read_pairs

_UNGRADABLE = 5
_MASK_FOLDERS = dict(zip(LESIONS, ("MA", "HE", "EX", "SE"), strict=True))
# Each subset's photographs and masks: in the publisher's archive, then in a much-used mirror.
_SEGMENTATION = {
    "train": [("train/image", "train/label"), ("images/train", "annotations/train")],
    "valid": [("valid/image", "valid/segmentation label"), ("images/val", "annotations/val")],
    "test": [("test/image", "test/label"), ("images/test", "annotations/tet")],
}


def read_ddr(folder: Path) -> Manifest:
    grading = require(folder, "DR_grading", "DDR")
    if not find_file(grading, "train.txt") and find_file(folder, "DR_grading.csv"):
        raise DataError(
            f"{folder} is a copy of DDR without train.txt, valid.txt and test.txt, so it cannot "
            "give the official test set. Get the publisher's archive, or name DR_grading.csv as "
            "'labels' of a dataset of your own."
        )
    samples, problems = [], []
    for subset in _SEGMENTATION:
        table = require(grading, f"{subset}.txt", "DDR's DR_grading")
        files = Photographs(folder, table.parent / subset)
        for line, (name, cell) in read_pairs(table):
            grade = grade_in(table, line, cell, _UNGRADABLE + 1)
            if grade == _UNGRADABLE:
                problems.append(ungradable(table, line, files.find(name)))
            else:
                key = f"{subset}/{stem(name)}"
                samples.append(Sample(key, stem(name), subset, grade, (files.find(name),)))
    masks = find_file(folder, "lesion_segmentation") or grading.parent / "lesion_segmentation"
    annotations = list(_annotations(folder, masks, problems))
    return Manifest(folder, samples, problems, annotations=annotations)


def _annotations(root: Path, folder: Path, problems: list[Problem]) -> Iterator[Annotation]:
    cure = "Grading works without it. For its lesion masks, unpack the whole of DDR."
    if not folder.is_dir():
        problems.append(Problem("no_masks", f"{folder} is missing. {cure}"))
        return
    for subset, layouts in _SEGMENTATION.items():
        images, labels = next((it for it in layouts if (folder / it[0]).is_dir()), layouts[0])
        needed = [images, *(f"{labels}/{name}" for name in _MASK_FOLDERS.values())]
        if absent := [name for name in needed if not (folder / name).is_dir()]:
            problems.append(Problem("no_masks", f"{folder / absent[0]} is missing. {cure}"))
            continue
        files = {k: Photographs(root, folder / labels / name) for k, name in _MASK_FOLDERS.items()}
        for name, image in Photographs(root, folder / images).paths.items():
            # An absent lesion has a black mask here, so a file that is not there has been lost.
            masks = {lesion: own.find(f"{name}.tif") for lesion, own in files.items()}
            yield Annotation(f"{subset}/{name}", subset, image, masks)
