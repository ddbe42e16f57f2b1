"""IDRiD: masks (part A), grades (B), and the centres of disc and fovea (C).

Numbers start again in each part and set, so they say nothing about which photographs are the same.
"""

from collections.abc import Iterator
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import find_file
from fundusgraph.data.manifest import Annotation, Manifest, Problem, Sample
from fundusgraph.data.masks import CODES
from fundusgraph.data.readers.cells import grade_in, unexpected
from fundusgraph.data.readers.folders import Photographs, require
from fundusgraph.data.spreadsheet import parse_number, read_sheet

_SETS = {"train": ("a", "Training"), "test": ("b", "Testing")}
_MASK_FOLDERS = (
    *("1. Microaneurysms", "2. Haemorrhages", "3. Hard Exudates", "4. Soft Exudates"),
    "5. Optic Disc",
)
_GRADES = "{}. IDRiD_Disease Grading_{} Labels.csv"
_POINTS = {
    "disc": "{0}. IDRiD_OD_Center_{1} Set_Markups.csv",
    "fovea": "IDRiD_Fovea_Center_{1} Set_Markups.csv",
}


def read_idrid(folder: Path) -> Manifest:
    grades = find_file(folder, _GRADES.format(*_SETS["train"]))
    masks = find_file(folder, "2. All Segmentation Groundtruths")
    points = find_file(folder, "1. Optic Disc Center Location")
    if not (grades or masks or points):
        raise DataError(f"{folder} holds none of IDRiD's three parts. Unpack them there.")
    samples: list[Sample] = []
    annotations: list[Annotation] = []
    problems = [
        Problem(kind, f"{folder} lacks the folder '{name}'. Unpack it there for {use}.")
        for found, kind, name, use in (
            (masks, "no_masks", "A. Segmentation", "the masks"),
            (grades, "subset_left_out", "B. Disease Grading", "the grades"),
            (points, "subset_left_out", "C. Localization", "the centres of disc and fovea"),
        )
        if not found
    ]
    for subset in _SETS:
        graded = _photographs(folder, grades.parents[1], subset) if grades else None
        if grades and graded is not None:
            samples += _samples(grades.parent, subset, graded)
        if masks:
            annotations += _segmented(folder, masks, subset, problems)
        if points:
            own = _photographs(folder, points.parents[1], subset)
            # C repeats B's photographs, and copies of the dataset often spare themselves that.
            try:
                annotations += _located(points.parent, subset, own or graded or own)
            except DataError as error:  # Grading does not need them.
                problems.append(Problem("subset_left_out", f"Landmarks are left out. {error}"))
    return Manifest(folder, samples, problems, annotations=annotations)


def _set_folder(subset: str) -> str:
    return "{}. {} Set".format(*_SETS[subset])


def _photographs(root: Path, part: Path, subset: str) -> Photographs:
    return Photographs(root, part / "1. Original Images" / _set_folder(subset))


def _samples(folder: Path, subset: str, files: Photographs) -> Iterator[Sample]:
    table = require(folder, _GRADES.format(*_SETS[subset]), "IDRiD's part B")
    columns = ("image_name", "retinopathy_grade")
    for line, (name, cell) in read_sheet(table, columns).records(*columns):
        key = f"{subset}/{name}"
        yield Sample(key, key, subset, grade_in(table, line, cell), (files.find(f"{name}.jpg"),))


def _segmented(root: Path, truth: Path, subset: str, problems: list[Problem]) -> list[Annotation]:
    folder = truth / _set_folder(subset)
    # A missing file means no such lesion, which must not be said of a whole missing folder.
    if absent := [name for name in _MASK_FOLDERS if not (folder / name).is_dir()]:
        message = f"{folder / absent[0]} is missing, so this set's masks are left out. Restore it."
        problems.append(Problem("no_masks", message))
        return []
    photographs = _photographs(root, truth.parent, subset)
    files = [Photographs(root, folder / name) for name in _MASK_FOLDERS]
    names = {*photographs.paths, *(name.rpartition("_")[0] for own in files for name in own.paths)}
    annotations = []
    for name in sorted(name.replace("idrid", "IDRiD") for name in names):
        masks = {
            structure: own.get(f"{name}_{code}.tif")
            for (structure, code), own in zip(CODES.items(), files, strict=True)
        }
        masks["disc"] = files[-1].find(f"{name}_OD.tif")  # Every eye has one.
        annotations.append(Annotation(f"A/{name}", subset, photographs.find(f"{name}.jpg"), masks))
    return annotations


def _located(truth: Path, subset: str, files: Photographs) -> list[Annotation]:
    points: dict[str, dict[str, tuple[float, float]]] = {}
    columns = ("image_no", "x_coordinate", "y_coordinate")
    for landmark, pattern in _POINTS.items():
        table = require(truth, pattern.format(*_SETS[subset]), "IDRiD's part C")
        for line, (name, *cells) in read_sheet(table, columns).records(*columns):
            x, y = map(parse_number, cells)
            if x is None or y is None:
                raise unexpected(table, line, ", ".join(cells), "a point")
            points.setdefault(name, {})[landmark] = (x, y)
    return [
        Annotation(f"C/{subset}/{name}", subset, files.find(f"{name}.jpg"), points=own)
        for name, own in points.items()
    ]
