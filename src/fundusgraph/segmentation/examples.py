"""Annotated photographs, prepared for a segmenter."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.framing import frame_mask, frame_point
from fundusgraph.data.images import Pixels, read_photograph
from fundusgraph.data.masks import read_mask
from fundusgraph.data.preparation import cut_out, locate
from fundusgraph.segmentation.lighting import even_lighting
from fundusgraph.segmentation.networks import STRUCTURES
from fundusgraph.segmentation.splits import Lesson
from fundusgraph.study.specs import SegmenterSpec

Centres = dict[str, NDArray[np.float64]]

_MOST_SPOTS = 256


@dataclass(frozen=True)
class Example:
    """`centres` has the landmarks that are known, as (x, y) in fractions of the side.

    A landmark without `masks` is learnt from its centre. `spots` has, for each structure,
    (x, y) of pixels that are spread evenly over it.

    Shapes:
        picture: (size, size, 3)
        masks:   (size, size, structures), the share of each pixel from 0 to 255
        areas:   (structures,), in pixels
    """

    picture: Pixels
    masks: Pixels | None
    centres: Centres
    spots: Sequence[NDArray[np.int64]]
    areas: NDArray[np.int64]


def prepare_examples(
    lessons: Sequence[Lesson], spec: SegmenterSpec, scratch: Path, threads: int
) -> list[Example]:
    """Their pixels lie in a nameless file under `scratch`: FGADR's would take 13 GB of memory."""
    if not lessons:
        return []
    size, structures = spec.recipe.preparation.size, len(STRUCTURES[spec.task])
    progress = Progress("Preparing annotated photographs", len(lessons))
    notes = []
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=scratch) as file:
        for picture, masks, centres in ordered_map(lambda it: _read(it, spec), lessons, threads):
            file.write(picture.tobytes() + masks.tobytes())
            spots = [_spots(masks[..., channel]) for channel in range(structures)]
            notes.append((centres, spots, (masks > 127).sum(axis=(0, 1))))
            progress.advance()
        file.flush()
        layout = [("picture", "u1", (size, size, 3)), ("masks", "u1", (size, size, structures))]
        stored = np.memmap(file, np.dtype(layout), "r")
    return [
        Example(picture, masks if _has_masks(lesson, spec) else None, *note)
        for lesson, picture, masks, note in zip(
            lessons, stored["picture"], stored["masks"], notes, strict=True
        )
    ]


def _has_masks(lesson: Lesson, spec: SegmenterSpec) -> bool:
    return STRUCTURES[spec.task][0] in lesson.annotation.masks


def _read(lesson: Lesson, spec: SegmenterSpec) -> tuple[Pixels, Pixels, Centres]:
    annotation, preparation = lesson.annotation, spec.recipe.preparation
    photograph = read_photograph(lesson.path)
    prepared = cut_out(photograph, locate(photograph, lesson.path, preparation.crop), preparation)
    picture = even_lighting(prepared.pixels) if spec.method.even_lighting else prepared.pixels
    structures = STRUCTURES[spec.task]
    masks = np.zeros((*picture.shape[:2], len(structures)), np.uint8)
    for channel, structure in enumerate(structures):
        if file := annotation.masks.get(structure):
            mask = read_mask(lesson.root / file)
            masks[..., channel] = frame_mask(mask, prepared.box, preparation.size)
    centres = {
        name: frame_point(point, prepared.box, photograph.shape)
        for name, point in annotation.points.items()
    }
    if spec.task == "disc" and masks.any():
        centres["disc"] = (np.argwhere(masks[..., 0]).mean(axis=0)[::-1] + 0.5) / preparation.size
    return picture, masks, centres


def _spots(mask: Pixels) -> NDArray[np.int64]:
    points = np.argwhere(mask > 127)[:, ::-1]
    return points[:: len(points) // _MOST_SPOTS + 1].copy()
