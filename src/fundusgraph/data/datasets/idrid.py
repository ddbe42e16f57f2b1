"""IDRiD: masks (part A), grades (B), and the centres of disc and fovea (C).

Numbers start again in each part and set, so they say nothing about which photographs are the same.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.core.search import find_file
from fundusgraph.data.manifest import Annotation, Manifest, Problem, Sample
from fundusgraph.data.masks import CODES
from fundusgraph.data.phantom.camera import MASK_VALUES
from fundusgraph.data.phantom.mock import Cohort, MockEye, mask_of, save_picture, save_table
from fundusgraph.data.readers.base import DatasetFormat, MockLayout
from fundusgraph.data.readers.files import ImageIndex, require, require_grade, unexpected_cell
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
# A file or folder of each part: the grades, the masks and the landmarks.
_MARKERS = (
    _GRADES.format(*_SETS["train"]),
    "2. All Segmentation Groundtruths",
    "1. Optic Disc Center Location",
)


def read_idrid(folder: Path) -> Manifest:
    """Read whichever of IDRiD's three parts are there, and report the others as problems."""
    grades, masks, points = (find_file(folder, name) for name in _MARKERS)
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
            part_c = _photographs(folder, points.parents[1], subset)
            # C repeats B's photographs, and copies of the dataset often spare themselves that.
            try:
                annotations += _located(points.parent, subset, part_c or graded or part_c)
            except DataError as error:  # Grading does not need them.
                problems.append(Problem("subset_left_out", f"Landmarks are left out. {error}"))
    return Manifest(folder, samples, problems, annotations=annotations)


def _set_folder(subset: str) -> str:
    """Return the publisher's folder name for a subset, as in "a. Training Set"."""
    return "{}. {} Set".format(*_SETS[subset])


def _photographs(root: Path, part: Path, subset: str) -> ImageIndex:
    """Index one subset's photographs in one of the three parts."""
    return ImageIndex(root, part / "1. Original Images" / _set_folder(subset))


def _samples(folder: Path, subset: str, files: ImageIndex) -> Iterator[Sample]:
    """Yield one subset's graded eyes, from part B."""
    table = require(folder, _GRADES.format(*_SETS[subset]), "IDRiD's part B")
    columns = ("image_name", "retinopathy_grade")
    for line, (name, cell) in read_sheet(table, columns).records(*columns):
        key = f"{subset}/{name}"
        image = files.find(f"{name}.jpg")
        yield Sample(key, key, subset, require_grade(table, line, cell), (image,))


def _segmented(root: Path, truth: Path, subset: str, problems: list[Problem]) -> list[Annotation]:
    """Return one subset's photographs with masks, from part A."""
    folder = truth / _set_folder(subset)
    # A missing file means no such lesion, which must not be said of a whole missing folder.
    if absent := [name for name in _MASK_FOLDERS if not (folder / name).is_dir()]:
        message = f"{folder / absent[0]} is missing, so this set's masks are left out. Restore it."
        problems.append(Problem("no_masks", message))
        return []
    photographs = _photographs(root, truth.parent, subset)
    files = [ImageIndex(root, folder / name) for name in _MASK_FOLDERS]
    masked = (name.rpartition("_")[0] for index in files for name in index.paths)
    names = {*photographs.paths, *masked}
    annotations = []
    for name in sorted(name.replace("idrid", "IDRiD") for name in names):
        masks = {
            structure: index.get(f"{name}_{code}.tif")
            for (structure, code), index in zip(CODES.items(), files, strict=True)
        }
        masks["disc"] = files[-1].find(f"{name}_OD.tif")  # Every eye has one.
        annotations.append(Annotation(f"A/{name}", subset, photographs.find(f"{name}.jpg"), masks))
    return annotations


def _located(truth: Path, subset: str, files: ImageIndex) -> list[Annotation]:
    """Return one subset's photographs with the centres of disc and fovea, from part C."""
    points: dict[str, dict[str, tuple[float, float]]] = {}
    columns = ("image_no", "x_coordinate", "y_coordinate")
    for landmark, pattern in _POINTS.items():
        table = require(truth, pattern.format(*_SETS[subset]), "IDRiD's part C")
        for line, (name, *cells) in read_sheet(table, columns).records(*columns):
            x, y = map(parse_number, cells)
            if x is None or y is None:
                raise unexpected_cell(table, line, ", ".join(cells), "a point")
            points.setdefault(name, {})[landmark] = (x, y)
    return [
        Annotation(f"C/{subset}/{name}", subset, files.find(f"{name}.jpg"), points=landmarks)
        for name, landmarks in points.items()
    ]


def write_mock(folder: Path, eyes: Sequence[MockEye]) -> None:
    """Save drawn eyes in IDRiD's layout: all in parts B and C, and the diseased ones in A too."""
    for subset, (letter, word) in _SETS.items():
        members = [eye for eye in eyes if eye.subset == subset]
        named = {f"IDRiD_{number:03}": eye for number, eye in enumerate(members, 1)}
        place = _set_folder(subset)
        grading, locating = folder / "B. Disease Grading", folder / "C. Localization"
        for name, eye in named.items():
            for part in (grading, locating):
                save_picture(part / f"1. Original Images/{place}/{name}.jpg", eye.views[0].pixels)
            if eye.grade:
                _write_mock_masks(folder / "A. Segmentation", place, eye)
        header = ("Image name", "Retinopathy grade", "Risk of macular edema ")
        grades = [(name, eye.grade, 0) for name, eye in named.items()]
        save_table(grading / "2. Groundtruths" / _GRADES.format(letter, word), [header, *grades])
        for landmark, table in (
            ("disc", f"1. Optic Disc Center Location/{letter}. IDRiD_OD_Center"),
            ("fovea", "2. Fovea Center Location/IDRiD_Fovea_Center"),
        ):
            header = ("Image No", "X- Coordinate", "Y - Coordinate")
            rows = [(k, *getattr(eye.views[0], landmark).round(1)) for k, eye in named.items()]
            path = locating / f"2. Groundtruths/{table}_{word} Set_Markups.csv"
            save_table(path, [header, *rows])


def _write_mock_masks(part: Path, place: str, eye: MockEye) -> None:
    """Save one eye into part A, with a mask for each structure that it shows."""
    (drawn,), name = eye.views, f"IDRiD_{eye.number:02}"
    save_picture(part / f"1. Original Images/{place}/{name}.jpg", drawn.pixels)
    for structure, code, subfolder in zip(MASK_VALUES, CODES.values(), _MASK_FOLDERS, strict=True):
        if (mask := mask_of(drawn, structure)).any():
            truth = part / "2. All Segmentation Groundtruths" / place
            save_picture(truth / subfolder / f"{name}_{code}.tif", mask)


FORMAT = DatasetFormat(
    read_idrid,
    recognise=lambda names: any(name.lower() in names for name in _MARKERS),
    mock=MockLayout(Cohort({"train": 10, "test": 4}), write_mock),
)
