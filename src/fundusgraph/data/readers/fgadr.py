"""FGADR's Seg-set: grades and lesion masks, with neither patients nor an official split."""

from pathlib import Path

from fundusgraph.data.images import stem
from fundusgraph.data.manifest import Annotation, Manifest, Problem, Sample
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.readers.cells import grade_in
from fundusgraph.data.readers.folders import Photographs, require
from fundusgraph.data.spreadsheet import read_pairs

_MASK_FOLDERS = {
    **dict(
        zip(LESIONS, ("Microaneurysms", "Hemohedge", "HardExudate", "SoftExudate"), strict=True)
    ),
    "irma": "IRMA",
    "neovascularisation": "Neovascularization",
}


def read_fgadr(folder: Path) -> Manifest:
    table = require(folder, "DR_Seg_Grading_Label.csv", "FGADR")
    files = Photographs(folder, table.parent / "Original_Images")
    samples = [
        Sample(stem(name), stem(name), "all", grade_in(table, line, cell), (files.find(name),))
        for line, (name, cell) in read_pairs(table)
    ]
    places = {lesion: table.parent / f"{name}_Masks" for lesion, name in _MASK_FOLDERS.items()}
    # A missing file means no such lesion, which must not be said of a whole missing folder.
    if absent := [places[lesion] for lesion in LESIONS if not places[lesion].is_dir()]:
        message = f"{absent[0]} is missing. For lesion masks, unpack the whole of FGADR."
        return Manifest(folder, samples, [Problem("no_masks", message)])
    masks = {k: Photographs(folder, place) for k, place in places.items() if place.is_dir()}
    annotations = [
        Annotation(s.id, "all", image, {lesion: own.get(s.id) for lesion, own in masks.items()})
        for s in samples
        for image in filter(None, s.images)
    ]
    return Manifest(folder, samples, annotations=annotations)
