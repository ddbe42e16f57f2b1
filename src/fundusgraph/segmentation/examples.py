"""Annotated photographs, decoded and framed as training examples for a segmenter."""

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
from fundusgraph.segmentation.splits import AnnotatedImage
from fundusgraph.study.specs import SegmenterSpec

Centres = dict[str, NDArray[np.float64]]

_MOST_SPOTS = 256


@dataclass(frozen=True)
class Example:
    """A prepared picture with its segmentation targets.

    `centres` has the landmarks that are known, as (x, y) in fractions of the side.

    A landmark without `masks` is trained on its centre. `spots` has, for each structure,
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
    images: Sequence[AnnotatedImage], spec: SegmenterSpec, scratch: Path, threads: int
) -> list[Example]:
    """Decode and frame the annotated images.

    The pixels are memory-mapped from a temporary file under `scratch`, as FGADR's take 13 GB.
    """
    if not images:
        return []
    size, structures = spec.recipe.preparation.size, len(STRUCTURES[spec.task])
    progress = Progress("Preparing annotated photographs", len(images))
    notes = []
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=scratch) as file:
        for picture, masks, centres in ordered_map(
            lambda image: _read(image, spec), images, threads
        ):
            file.write(picture.tobytes() + masks.tobytes())
            spots = [_spots(masks[..., channel]) for channel in range(structures)]
            notes.append((centres, spots, (masks > 127).sum(axis=(0, 1))))
            progress.advance()
        file.flush()
        layout = [("picture", "u1", (size, size, 3)), ("masks", "u1", (size, size, structures))]
        stored = np.memmap(file, np.dtype(layout), "r")
    return [
        Example(picture, masks if _has_masks(image, spec) else None, *note)
        for image, picture, masks, note in zip(
            images, stored["picture"], stored["masks"], notes, strict=True
        )
    ]


def _has_masks(image: AnnotatedImage, spec: SegmenterSpec) -> bool:
    return STRUCTURES[spec.task][0] in image.annotation.masks


def _read(image: AnnotatedImage, spec: SegmenterSpec) -> tuple[Pixels, Pixels, Centres]:
    annotation, preparation = image.annotation, spec.recipe.preparation
    photograph = read_photograph(image.path)
    prepared = cut_out(photograph, locate(photograph, image.path, preparation.crop), preparation)
    picture = even_lighting(prepared.pixels) if spec.method.even_lighting else prepared.pixels
    structures = STRUCTURES[spec.task]
    masks = np.zeros((*picture.shape[:2], len(structures)), np.uint8)
    for channel, structure in enumerate(structures):
        if file := annotation.masks.get(structure):
            mask = read_mask(image.root / file)
            masks[..., channel] = frame_mask(mask, prepared.box, preparation.size)
    centres = {
        name: frame_point(point, prepared.box, photograph.shape)
        for name, point in annotation.points.items()
    }
    if spec.task == "disc" and masks.any():
        centres["disc"] = (np.argwhere(masks[..., 0]).mean(axis=0)[::-1] + 0.5) / preparation.size
    return picture, masks, centres


def _spots(mask: Pixels) -> NDArray[np.int64]:
    """Up to `_MOST_SPOTS` (x, y) positions, spread evenly over a mask."""
    points = np.argwhere(mask > 127)[:, ::-1]
    return points[:: len(points) // _MOST_SPOTS + 1].copy()
