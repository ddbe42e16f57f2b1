"""Drawn eyes for a mock of a public dataset, and helpers that save them in its layout."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from fundusgraph.core.files import write_text
from fundusgraph.core.parallel import ordered_map
from fundusgraph.data.images import Pixels
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import MASK_VALUES, PhantomView, photograph

SIZE = 128

# The rows of each subset's label table, with the header first.
Tables = dict[str, list[Sequence[object]]]


@dataclass(frozen=True)
class Cohort:
    """The eyes to draw for a mock dataset.

    `patients` says how many patients of each grade each subset has. A patient has one or two
    `eyes`, which share their grade, and each eye has `views` photographs.
    """

    patients: Mapping[str, int]
    eyes: int = 1
    views: int = 1
    grades: tuple[int, ...] = (0, 1, 2, 3, 4)


@dataclass(frozen=True)
class MockEye:
    """One drawn eye with its views. `number` and `patient` count from 1 through all subsets."""

    number: int
    patient: int
    subset: str
    left: bool
    grade: int
    views: tuple[PhantomView, ...]


def draw_cohort(cohort: Cohort, name: str, threads: int = 1) -> list[MockEye]:
    """Draw a cohort's eyes. They are seeded by `name`, so no two datasets share a photograph."""
    patients = [
        (subset, grade)
        for subset, count in cohort.patients.items()
        for _, grade in product(range(count), cohort.grades)
    ]

    def draw(index: int) -> MockEye:
        rng = np.random.default_rng([zlib.crc32(name.encode()), index])
        subset, grade = patients[patient := index // cohort.eyes]
        left = index % 2 == 0 if cohort.eyes == 2 else bool(rng.integers(2))
        # A crowded view can lack room for the lesions that make the grade.
        while (eye := grow_eye(rng, grade, cohort.views, left)).grade != grade:
            pass
        views = tuple(photograph(eye, view, SIZE, rng) for view in range(cohort.views))
        return MockEye(index + 1, patient + 1, subset, left, grade, views)

    return list(ordered_map(draw, range(len(patients) * cohort.eyes), threads))


def save_picture(path: Path, pixels: Pixels) -> None:
    """Save a picture in the format of its extension, creating its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Chroma subsampling would wash out a microaneurysm.
    options = {"quality": 95, "subsampling": 0} if path.suffix.lower() == ".jpg" else {}
    Image.fromarray(pixels).save(path, None, **options)


def mask_of(drawn: PhantomView, structure: str) -> Pixels:
    """Return one structure's mask, white on black. `structure` is a key of `MASK_VALUES`."""
    mask: Pixels = (drawn.mask == MASK_VALUES[structure]).astype("uint8") * 255
    return mask


def save_table(path: Path, rows: Iterable[Sequence[object]], separator: str = ",") -> None:
    """Write rows as delimited text, without quoting."""
    write_text(path, "".join(separator.join(map(str, row)) + "\n" for row in rows))
