"""The anatomy of a phantom eye: its disc, vessels and lesions.

Lengths are in field radii. The fovea is the origin, x points towards the disc, and y points down.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LESION_TYPES = ("MA", "HE", "EX", "SE")
DISC_RADIUS = 0.13
# A haemorrhage this large stands for the preretinal bleeding of proliferative disease.
PRERETINAL_RADIUS = 0.17
ONE_VIEW_SHARE = 0.5

_RADII = {"MA": (0.04, 0.05), "HE": (0.075, 0.1), "EX": (0.05, 0.07), "SE": (0.09, 0.12)}
# For each grade, the least and the most lesions of each type.
_COUNTS: tuple[dict[str, tuple[int, int]], ...] = (
    {},
    {"MA": (3, 6)},
    {"MA": (1, 3), "HE": (0, 1), "EX": (2, 4)},
    {"MA": (0, 2), "HE": (2, 4), "EX": (0, 2), "SE": (1, 2)},
    {"MA": (0, 2), "HE": (0, 2), "EX": (0, 2), "SE": (0, 1)},
)

Points = NDArray[np.float64]


@dataclass(frozen=True)
class Lesion:
    """A round lesion of one of `LESION_TYPES`."""

    type: str
    x: float
    y: float
    radius: float


@dataclass(frozen=True)
class Eye:
    """A phantom eye. Its `view_centres` follow MFIDDR: macula, disc, above the disc, below it."""

    left: bool
    disc: Points
    view_centres: Points
    vessels: Sequence[tuple[Points, float]]
    lesions: Sequence[Lesion]

    @property
    def grade(self) -> int:
        return grade_of(self.lesions)


def grade_of(lesions: Sequence[Lesion]) -> int:
    """Grade a list of lesions by a simplified clinical scale."""
    counts = Counter(lesion.type for lesion in lesions)
    if any(lesion.type == "HE" and lesion.radius >= PRERETINAL_RADIUS for lesion in lesions):
        return 4
    if counts["SE"] or counts["HE"] >= 4:
        return 3
    if counts["HE"] or counts["EX"]:
        return 2
    return 1 if counts["MA"] else 0


def grow_eye(rng: np.random.Generator, severity: int, views: int, left: bool) -> Eye:
    """Draw a random eye with the lesions of grade `severity`, each wholly inside some view."""
    disc = np.array([rng.uniform(0.7, 0.8), rng.uniform(-0.1, 0.0)])
    aims = np.array([[0, 0], disc, disc - [0, 0.85], np.add(disc, [0, 0.85])])
    centres = aims[:views] + rng.normal(0, 0.03, (views, 2))

    wanted = [("HE", rng.uniform(PRERETINAL_RADIUS, 0.21))] if severity == 4 else []
    # Largest first, while there is room, and so that the grade's own lesions are surely placed.
    for kind in ("SE", "EX", "HE", "MA"):
        least, most = _COUNTS[severity].get(kind, (0, 0))
        wanted += [(kind, rng.uniform(*_RADII[kind])) for _ in range(rng.integers(least, most + 1))]
    # Such an eye looks healthy from every other view, which is the case for taking several.
    only_in = int(rng.integers(views)) if rng.random() < ONE_VIEW_SHARE else None

    lesions: list[Lesion] = []
    for kind, radius in wanted:
        taken = [(*disc, DISC_RADIUS), *((old.x, old.y, old.radius) for old in lesions)]
        spot = _free_spot(rng, radius, centres, only_in, np.array(taken))
        if spot is None and not lesions:
            spot = _free_spot(rng, radius, centres, None, np.array(taken))
        if spot is not None:
            lesions.append(Lesion(kind, float(spot[0]), float(spot[1]), float(radius)))
    return Eye(left, disc, centres, _vessels(rng, disc), lesions)


def _free_spot(
    rng: np.random.Generator, radius: float, centres: Points, only_in: int | None, taken: Points
) -> Points | None:
    """Find a free place for a lesion, which with `only_in` is visible in that view alone."""
    spots = rng.uniform(centres.min(axis=0) - 1, centres.max(axis=0) + 1, (2000, 2))
    distances = np.linalg.norm(spots[:, None] - centres, axis=2)
    inside = distances < 0.93 - radius
    if only_in is None:
        allowed = inside.any(axis=1)
    else:
        elsewhere = np.delete(distances, only_in, axis=1) < 1 + radius
        allowed = inside[:, only_in] & ~elsewhere.any(axis=1)
    gaps = np.linalg.norm(spots[:, None] - taken[:, :2], axis=2) - taken[:, 2] - radius
    allowed &= (gaps > 0.03).all(axis=1)
    return spots[allowed][0] if allowed.any() else None


def _vessels(rng: np.random.Generator, disc: Points) -> list[tuple[Points, float]]:
    """Draw the arcades, the nasal vessels and their branches, each as (path, width)."""

    def path(start: Points, heading: float, bend: float, steps: int) -> Points:
        turns = bend * np.exp(-np.arange(steps) / 7) / 7 + rng.normal(0, 0.07, steps)
        headings = heading + np.cumsum(turns)
        moves = 0.075 * np.stack([np.cos(headings), np.sin(headings)], axis=1)
        return np.vstack([start, start + np.cumsum(moves, axis=0)])

    vessels = []
    for side in (-1, 1):
        for heading, bend in ((1.9, 1.4), (1.5, 0.9), (1.3, -0.5), (0.5, 0.0)):
            trunk = path(disc, side * (heading + rng.normal(0, 0.1)), side * bend, 22)
            vessels.append((trunk, 0.022))
            for fork in rng.integers(4, 16, 2):
                dx, dy = trunk[fork + 1] - trunk[fork]
                turn = rng.choice([-0.7, 0.7])
                vessels.append((path(trunk[fork], np.arctan2(dy, dx) + turn, 0, 7), 0.012))
    return vessels
