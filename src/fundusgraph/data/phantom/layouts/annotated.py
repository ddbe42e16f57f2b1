"""The layouts of the datasets that have masks or landmarks beside their grades."""

from collections.abc import Sequence
from pathlib import Path

from fundusgraph.data.phantom.anatomy import LESION_TYPES
from fundusgraph.data.phantom.layouts.cohort import Visit
from fundusgraph.data.phantom.layouts.files import mask_of, save_picture, save_table

_IDRID_SETS = {"train": ("a", "Training"), "test": ("b", "Testing")}
_IDRID_MASKS = {
    "MA": "1. Microaneurysms/{}_MA.tif",
    "HE": "2. Haemorrhages/{}_HE.tif",
    "EX": "3. Hard Exudates/{}_EX.tif",
    "SE": "4. Soft Exudates/{}_SE.tif",
    "disc": "5. Optic Disc/{}_OD.tif",
}
_FGADR_MASKS = ("Microaneurysms", "Hemohedge", "HardExudate", "SoftExudate")


def write_ddr(folder: Path, visits: Sequence[Visit]) -> None:
    """Each diseased photograph has masks, in the subset that it is graded in."""
    for subset in ("train", "valid", "test"):
        grading = folder / "DDR-dataset/DR_grading" / subset
        masked = folder / "DDR-dataset/lesion_segmentation" / subset
        labels = masked / ("segmentation label" if subset == "valid" else "label")
        named = {f"000-{it.number:04}-000": it for it in visits if it.subset == subset}
        for name, visit in named.items():
            (shot,) = visit.views
            save_picture(grading / f"{name}.jpg", shot.pixels)
            if visit.grade:
                save_picture(masked / "image" / f"{name}.jpg", shot.pixels)
                for kind in LESION_TYPES:
                    save_picture(labels / kind / f"{name}.tif", mask_of(shot, kind))
        rows = [(f"{name}.jpg", visit.grade) for name, visit in named.items()]
        save_table(grading.with_suffix(".txt"), rows, " ")


def write_idrid(folder: Path, visits: Sequence[Visit]) -> None:
    """Parts B and C have every photograph, and part A the diseased ones, under other numbers."""
    for subset, (letter, word) in _IDRID_SETS.items():
        own = [visit for visit in visits if visit.subset == subset]
        named = {f"IDRiD_{number:03}": visit for number, visit in enumerate(own, 1)}
        place = f"{letter}. {word} Set"
        grading, locating = folder / "B. Disease Grading", folder / "C. Localization"
        for name, visit in named.items():
            for part in (grading, locating):
                save_picture(part / f"1. Original Images/{place}/{name}.jpg", visit.views[0].pixels)
            if visit.grade:
                _write_idrid_masks(folder / "A. Segmentation", place, visit)
        save_table(
            grading / f"2. Groundtruths/{letter}. IDRiD_Disease Grading_{word} Labels.csv",
            [
                ("Image name", "Retinopathy grade", "Risk of macular edema "),
                *((name, visit.grade, 0) for name, visit in named.items()),
            ],
        )
        for landmark, table in (
            ("disc", f"1. Optic Disc Center Location/{letter}. IDRiD_OD_Center"),
            ("fovea", "2. Fovea Center Location/IDRiD_Fovea_Center"),
        ):
            save_table(
                locating / f"2. Groundtruths/{table}_{word} Set_Markups.csv",
                [
                    ("Image No", "X- Coordinate", "Y - Coordinate"),
                    *((k, *getattr(it.views[0], landmark).round(1)) for k, it in named.items()),
                ],
            )


def _write_idrid_masks(part: Path, place: str, visit: Visit) -> None:
    (shot,), name = visit.views, f"IDRiD_{visit.number:02}"
    save_picture(part / f"1. Original Images/{place}/{name}.jpg", shot.pixels)
    for structure, file in _IDRID_MASKS.items():
        if (mask := mask_of(shot, structure)).any():
            truth = part / "2. All Segmentation Groundtruths" / place
            save_picture(truth / file.format(name), mask)


def write_fgadr(folder: Path, visits: Sequence[Visit]) -> None:
    release = folder / "FGADR-Seg-set_Release/Seg-set"
    named = {f"{visit.number:04}_1.png": visit for visit in visits}
    for name, visit in named.items():
        (shot,) = visit.views
        save_picture(release / "Original_Images" / name, shot.pixels)
        for kind, place in zip(LESION_TYPES, _FGADR_MASKS, strict=True):
            save_picture(release / f"{place}_Masks" / name, mask_of(shot, kind))
    rows = [(name, visit.grade) for name, visit in named.items()]
    save_table(release / "DR_Seg_Grading_Label.csv", rows)
