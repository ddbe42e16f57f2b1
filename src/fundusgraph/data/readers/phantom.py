"""The phantoms that `fundusgraph.data.phantom` draws."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.formats import PHANTOMS
from fundusgraph.data.manifest import Annotation, Manifest, Sample
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.phantom.camera import MASK_VALUES, SMALLEST_FIELD
from fundusgraph.data.phantom.dataset import structure_mask


def read_phantoms(folder: Path) -> Manifest:
    record = PHANTOMS.read(folder)
    eyes: dict[tuple[str, str, str, int], list[str]] = defaultdict(list)
    annotations = []
    for row in read_csv(folder / "labels.csv", ("image", "grade", "patient", "eye", "split")):
        key = (f"{row['patient']}_{row['eye']}", row["patient"], row["split"], int(row["grade"]))
        eyes[key].append(row["image"])
        if record.get("annotated"):
            annotations.append(_annotation(folder, row, record["size"]))
    samples = [Sample(*key, tuple(images)) for key, images in eyes.items()]
    return Manifest(folder, samples, annotations=annotations)


def _annotation(folder: Path, row: Mapping[str, str], size: int) -> Annotation:
    files = (structure_mask(row["mask"], code) for code in MASK_VALUES)
    masks = {
        structure: file if (folder / file).exists() else None
        for structure, file in zip((*LESIONS, "disc"), files, strict=True)
    }
    points = {it: (float(row[f"{it}_x"]), float(row[f"{it}_y"])) for it in ("disc", "fovea")}
    in_view = {
        name: point
        for name, point in points.items()
        if math.dist(point, (size / 2, size / 2)) < SMALLEST_FIELD * size
    }
    return Annotation(Path(row["image"]).stem, row["split"], row["image"], masks, in_view)
