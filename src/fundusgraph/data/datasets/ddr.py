"""DDR: graded photographs without patient ids, and lesion masks for some of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import find_file
from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Annotation, Manifest, Problem, Sample
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.phantom.anatomy import LESION_TYPES
from fundusgraph.data.phantom.mock import Cohort, MockEye, mask_of, save_picture, save_table
from fundusgraph.data.readers.base import DatasetFormat, MockLayout
from fundusgraph.data.readers.files import ImageIndex, require, require_grade, ungradable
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
    """Read DDR's grades and lesion masks, leaving out the ungradable photographs."""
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
        files = ImageIndex(folder, table.parent / subset)
        for line, (name, cell) in read_pairs(table):
            grade = require_grade(table, line, cell, _UNGRADABLE + 1)
            if grade == _UNGRADABLE:
                problems.append(ungradable(table, line, files.find(name)))
            else:
                key = f"{subset}/{stem(name)}"
                samples.append(Sample(key, stem(name), subset, grade, (files.find(name),)))
    masks = find_file(folder, "lesion_segmentation") or grading.parent / "lesion_segmentation"
    annotations = list(_annotations(folder, masks, problems))
    return Manifest(folder, samples, problems, annotations=annotations)


def _annotations(root: Path, folder: Path, problems: list[Problem]) -> Iterator[Annotation]:
    """Yield the photographs with lesion masks, and add a problem for each missing folder."""
    cure = "Grading works without it. For its lesion masks, unpack the whole of DDR."
    if not folder.is_dir():
        problems.append(Problem("no_masks", f"{folder} is missing. {cure}"))
        return
    for subset, layouts in _SEGMENTATION.items():
        images, labels = next((pair for pair in layouts if (folder / pair[0]).is_dir()), layouts[0])
        needed = [images, *(f"{labels}/{name}" for name in _MASK_FOLDERS.values())]
        if absent := [name for name in needed if not (folder / name).is_dir()]:
            problems.append(Problem("no_masks", f"{folder / absent[0]} is missing. {cure}"))
            continue
        files = {k: ImageIndex(root, folder / labels / name) for k, name in _MASK_FOLDERS.items()}
        for name, image in ImageIndex(root, folder / images).paths.items():
            # An absent lesion has a black mask here, so a file that is not there has been lost.
            masks = {lesion: index.find(f"{name}.tif") for lesion, index in files.items()}
            yield Annotation(f"{subset}/{name}", subset, image, masks)


def write_mock(folder: Path, eyes: Sequence[MockEye]) -> None:
    """Save drawn eyes in DDR's layout. Each diseased one has masks, in its grading subset."""
    for subset, ((images, labels), _) in _SEGMENTATION.items():
        grading = folder / "DDR-dataset/DR_grading" / subset
        masked = folder / "DDR-dataset/lesion_segmentation"
        named = {f"000-{eye.number:04}-000": eye for eye in eyes if eye.subset == subset}
        for name, eye in named.items():
            (drawn,) = eye.views
            save_picture(grading / f"{name}.jpg", drawn.pixels)
            if eye.grade:
                save_picture(masked / images / f"{name}.jpg", drawn.pixels)
                for kind in LESION_TYPES:
                    save_picture(masked / labels / kind / f"{name}.tif", mask_of(drawn, kind))
        rows = [(f"{name}.jpg", eye.grade) for name, eye in named.items()]
        save_table(grading.with_suffix(".txt"), rows, " ")


FORMAT = DatasetFormat(
    read_ddr,
    recognise=lambda names: "dr_grading" in names,
    mock=MockLayout(Cohort({"train": 8, "valid": 4, "test": 5}), write_mock),
)
