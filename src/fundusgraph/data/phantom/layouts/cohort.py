"""The eyes of a stand-in, before any publisher files them."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from fundusgraph.core.parallel import ordered_map
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import Photograph, photograph

SIZE = 128


@dataclass(frozen=True)
class Cohort:
    """`patients` says how many each subset has of each grade. Fellow `eyes` share their grade."""

    patients: Mapping[str, int]
    eyes: int = 1
    views: int = 1
    grades: tuple[int, ...] = (0, 1, 2, 3, 4)


@dataclass(frozen=True)
class Visit:
    """One eye's photographs. `number` and `patient` count from 1 through all subsets."""

    number: int
    patient: int
    subset: str
    left: bool
    grade: int
    views: tuple[Photograph, ...]


def draw_cohort(cohort: Cohort, name: str, threads: int = 1) -> list[Visit]:
    """Each eye is seeded by `name` and its number, so no two stand-ins share a photograph."""
    patients = [
        (subset, grade)
        for subset, count in cohort.patients.items()
        for _, grade in product(range(count), cohort.grades)
    ]

    def draw(index: int) -> Visit:
        rng = np.random.default_rng([zlib.crc32(name.encode()), index])
        subset, grade = patients[patient := index // cohort.eyes]
        left = index % 2 == 0 if cohort.eyes == 2 else bool(rng.integers(2))
        # A crowded view can lack room for the lesions that make the grade.
        while (eye := grow_eye(rng, grade, cohort.views, left)).grade != grade:
            pass
        views = tuple(photograph(eye, view, SIZE, rng) for view in range(cohort.views))
        return Visit(index + 1, patient + 1, subset, left, grade, views)

    return list(ordered_map(draw, range(len(patients) * cohort.eyes), threads))
