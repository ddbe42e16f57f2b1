"""The layouts of the datasets that have grades alone."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fundusgraph.data.phantom.layouts.cohort import Visit
from fundusgraph.data.phantom.layouts.files import save_picture, save_table

Tables = dict[str, list[Sequence[object]]]

_CHEST_FINDINGS = (
    *("Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema"),
    *("Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion"),
    *("Pleural Other", "Fracture", "Support Devices"),
)


def write_mfiddr(folder: Path, visits: Sequence[Visit]) -> None:
    tables: Tables = defaultdict(lambda: [("id", "level", "age", "id1", "id2", "id3", "id4")])
    for visit in visits:
        eye = f"{visit.patient}_00000000_{'left' if visit.left else 'right'}"
        names = [f"{eye}_{view + 4 * visit.left:02}" for view in (1, 2, 3, 4)]
        for name, shot in zip(names, visit.views, strict=True):
            save_picture(folder / visit.subset / f"{name}.jpg", shot.pixels)
        tables[visit.subset].append((eye, visit.grade, 0, *names))
    for subset, rows in tables.items():
        save_table(folder / f"{subset}_fourpic_label.csv", rows)


def write_drtid(folder: Path, visits: Sequence[Visit]) -> None:
    tables: Tables = defaultdict(lambda: [("ID", "Grade", "Macula", "Optic disc", "LR")])
    for visit in visits:
        names = [f"{visit.number:04}_{view}" for view in (1, 2)]
        for name, shot in zip(names, visit.views, strict=True):
            save_picture(folder / "Original Images" / f"{name}.jpg", shot.pixels)
        tables[visit.subset].append((visit.number, visit.grade, *names, "RL"[visit.left]))
    for subset, name in (("train", "a. DR_grade_Training"), ("test", "b. DR_grade_Testing")):
        save_table(folder / "Ground Truths/DR_grade" / f"{name}.csv", tables[subset])


def write_messidor2(folder: Path, visits: Sequence[Visit]) -> None:
    grades: list[Sequence[object]] = [
        ("image_id", "adjudicated_dr_grade", "adjudicated_dme", "adjudicated_gradable")
    ]
    pairs: dict[int, list[str]] = defaultdict(lambda: ["", ""])
    for visit in visits:
        name = f"IM{visit.number:06}"
        save_picture(folder / "IMAGES" / f"{name}.JPG", visit.views[0].pixels)
        grades.append((f"{name}.jpg", visit.grade, 0, 1))
        pairs[visit.patient][not visit.left] = f"{name}.JPG"
    save_table(folder / "messidor_data.csv", grades)
    save_table(folder / "messidor-2.csv", [("left", "right "), *pairs.values()], ";")


def write_aptos(folder: Path, visits: Sequence[Visit]) -> None:
    rows: list[Sequence[object]] = [("id_code", "diagnosis")]
    for visit in visits:
        name = f"{visit.number:012x}"
        save_picture(folder / "train_images" / f"{name}.png", visit.views[0].pixels)
        rows.append((name, visit.grade))
    save_table(folder / "train.csv", rows)


def write_chexpert(folder: Path, visits: Sequence[Visit]) -> None:
    """Grey fundi stand for radiographs. A diseased one has every finding, so any target works."""
    header = ("Path", "Sex", "Age", "Frontal/Lateral", "AP/PA", "No Finding", *_CHEST_FINDINGS)
    tables: Tables = defaultdict(lambda: [header])
    release = "CheXpert-v1.0-small"
    for visit in visits:
        study = f"{release}/{visit.subset}/patient{visit.patient:05}/study1"
        healthy, diseased = ("", "1.0") if visit.grade else ("1.0", "")
        labels = (healthy, *[diseased] * len(_CHEST_FINDINGS))
        for index, (view, projection) in enumerate((("Frontal", "PA"), ("Lateral", ""))):
            path = f"{study}/view{index + 1}_{view.lower()}.jpg"
            grey = cv2.cvtColor(visit.views[index].pixels, cv2.COLOR_RGB2GRAY)
            save_picture(folder / path, np.asarray(grey, dtype=np.uint8))
            tables[visit.subset].append((path, "Unknown", 0, view, projection, *labels))
    for subset, rows in tables.items():
        save_table(folder / release / f"{subset}.csv", rows)
