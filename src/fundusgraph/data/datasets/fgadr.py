"""FGADR's Seg-set: grades and lesion masks, with neither patients nor an official split."""

from collections.abc import Sequence
from pathlib import Path

from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Annotation, Manifest, Problem, Sample
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.phantom.anatomy import LESION_TYPES
from fundusgraph.data.phantom.mock import Cohort, MockEye, mask_of, save_picture, save_table
from fundusgraph.data.readers.base import DatasetFormat, MockLayout
from fundusgraph.data.readers.files import ImageIndex, require, require_grade
from fundusgraph.data.spreadsheet import read_pairs

_MASK_FOLDERS = {
    **dict(
        zip(LESIONS, ("Microaneurysms", "Hemohedge", "HardExudate", "SoftExudate"), strict=True)
    ),
    "irma": "IRMA",
    "neovascularisation": "Neovascularization",
}


def read_fgadr(folder: Path) -> Manifest:
    """Read FGADR's grades and lesion masks, as the one subset `all`."""
    table = require(folder, "DR_Seg_Grading_Label.csv", "FGADR")
    files = ImageIndex(folder, table.parent / "Original_Images")
    samples = [
        Sample(stem(name), stem(name), "all", require_grade(table, line, cell), (files.find(name),))
        for line, (name, cell) in read_pairs(table)
    ]
    places = {lesion: table.parent / f"{name}_Masks" for lesion, name in _MASK_FOLDERS.items()}
    # A missing file means no such lesion, which must not be said of a whole missing folder.
    if absent := [places[lesion] for lesion in LESIONS if not places[lesion].is_dir()]:
        message = f"{absent[0]} is missing. For lesion masks, unpack the whole of FGADR."
        return Manifest(folder, samples, [Problem("no_masks", message)])
    masks = {k: ImageIndex(folder, place) for k, place in places.items() if place.is_dir()}
    annotations = [
        Annotation(s.id, "all", image, {lesion: index.get(s.id) for lesion, index in masks.items()})
        for s in samples
        for image in filter(None, s.images)
    ]
    return Manifest(folder, samples, annotations=annotations)


def write_mock(folder: Path, eyes: Sequence[MockEye]) -> None:
    """Save drawn eyes in FGADR's layout, with masks of the four common lesion types."""
    release = folder / "FGADR-Seg-set_Release/Seg-set"
    named = {f"{eye.number:04}_1.png": eye for eye in eyes}
    for name, eye in named.items():
        (drawn,) = eye.views
        save_picture(release / "Original_Images" / name, drawn.pixels)
        for kind, place in zip(LESION_TYPES, _MASK_FOLDERS.values(), strict=False):
            save_picture(release / f"{place}_Masks" / name, mask_of(drawn, kind))
    rows = [(name, eye.grade) for name, eye in named.items()]
    save_table(release / "DR_Seg_Grading_Label.csv", rows)


FORMAT = DatasetFormat(
    read_fgadr,
    recognise=lambda names: "dr_seg_grading_label.csv" in names,
    mock=MockLayout(Cohort({"all": 10}), write_mock),
)
