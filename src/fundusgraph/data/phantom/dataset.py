"""Writing a dataset of phantoms: photographs, masks and a label table."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from PIL import Image

from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import PHANTOMS
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import MASK_VALUES, photograph
from fundusgraph.study.dataset_specs import PhantomSpec

_PREVALENCE = (0.3, 0.2, 0.2, 0.15, 0.15)
_COLUMNS = (
    *("image", "grade", "patient", "eye", "view", "split"),
    *("mask", "disc_x", "disc_y", "fovea_x", "fovea_y"),
)


def write_phantoms(folder: Path, spec: PhantomSpec, views: int, threads: int = 1) -> None:
    """Draw a phantom dataset. Each patient is seeded separately, so `threads` changes nothing."""
    patients = [("train", number) for number in range(spec.train_patients)]
    patients += [("test", number) for number in range(spec.test_patients)]
    progress = Progress("Drawing phantoms", len(patients))
    with atomic_folder(folder) as partial:
        (partial / "images").mkdir()
        (partial / "masks").mkdir()
        if spec.annotated:
            (partial / "structures").mkdir()
        rows = []
        drawn = ordered_map(
            lambda patient: _write_patient(partial, spec, views, *patient), patients, threads
        )
        for patient_rows in drawn:
            rows += patient_rows
            progress.advance()
        write_csv(partial / "labels.csv", _COLUMNS, rows)
        PHANTOMS.write(partial, {"synthetic": True, "mask_values": MASK_VALUES, **asdict(spec)})


def structure_mask(mask: str, code: str) -> str:
    """Return the path of one structure's binary mask. No such file is written for an empty one."""
    return f"structures/{Path(mask).stem}_{code}.png"


def _write_patient(
    folder: Path, spec: PhantomSpec, views: int, subset: str, number: int
) -> list[tuple[object, ...]]:
    """Draw and save both eyes of one patient, and return their rows of the label table."""
    rng = np.random.default_rng([spec.seed, subset == "test", number])
    patient = f"synthetic-{subset}-{number:05}"
    severity = rng.choice(len(_PREVALENCE), p=_PREVALENCE)
    rows: list[tuple[object, ...]] = []
    for side in ("left", "right"):
        # Fellow eyes are alike, as in life, which is why splits must keep them together.
        eye_severity = int(np.clip(severity + rng.choice([-1, 0, 1], p=[0.15, 0.7, 0.15]), 0, 4))
        eye = grow_eye(rng, eye_severity, views, left=side == "left")
        for view in range(views):
            drawn = photograph(eye, view, spec.size, rng)
            image, mask = (
                f"{kind}/{patient}_{side}_{view + 1}.png" for kind in ("images", "masks")
            )
            Image.fromarray(drawn.pixels).save(folder / image, compress_level=1)
            Image.fromarray(drawn.mask).save(folder / mask)
            for code, value in MASK_VALUES.items() if spec.annotated else ():
                if (structure := drawn.mask == value).any():
                    Image.fromarray(structure).save(folder / structure_mask(mask, code))
            landmarks = [round(float(value), 2) for value in (*drawn.disc, *drawn.fovea)]
            rows.append((image, eye.grade, patient, side, view + 1, subset, mask, *landmarks))
    return rows
