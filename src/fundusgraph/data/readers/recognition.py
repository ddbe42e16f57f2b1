"""Telling which dataset a folder holds."""

from pathlib import Path

from fundusgraph.core.search import levels

# Names, in lower case, that only one dataset has.
_SIGNS = {
    "aptos": ("train_images",),
    "ddr": ("dr_grading",),
    "deepdrid": ("regular-fundus-training.csv",),
    "drtid": ("a. dr_grade_training.csv",),
    "fgadr": ("dr_seg_grading_label.csv",),
    "idrid": (
        "a. idrid_disease grading_training labels.csv",
        "2. all segmentation groundtruths",
        "1. optic disc center location",
    ),
    "messidor2": ("messidor_data.csv", "messidor-2.csv"),
    "mfiddr": ("train_fourpic_label.csv",),
    "phantom": ("phantoms.json",),
}


def recognise(folder: Path) -> list[str]:
    """The readers whose files are under `folder`."""
    names: set[str] = set()
    found = set()
    for entry in (entry for level in levels(folder) for entry in level):
        names.add(entry.name.lower())
        if entry.name.lower() == "train.csv" and entry.is_file():
            with Path(entry.path).open("rb") as file:
                if b"frontal/lateral" in file.read(1000).lower():
                    found.add("chexpert")
    found |= {reader for reader, signs in _SIGNS.items() if names.intersection(signs)}
    if not names.intersection(("train.csv", "train_1.csv")):  # Anybody may have train_images.
        found.discard("aptos")
    if "labels.csv" not in names:  # A stand-in has the phantoms' record, and another's layout.
        found.discard("phantom")
    return sorted(found)
