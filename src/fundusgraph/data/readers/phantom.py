"""Reading the phantoms that `fundusgraph.data.phantom` draws."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.formats import PHANTOMS, StrPath
from fundusgraph.data.manifest import Annotation, Manifest, Sample
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.phantom.camera import MASK_VALUES, SMALLEST_FIELD
from fundusgraph.data.phantom.dataset import structure_mask
from fundusgraph.data.readers.base import DatasetFormat


def read_phantoms(folder: StrPath) -> Manifest:
    """Read a folder of phantoms into a manifest, with masks and landmarks if it is annotated.

    Args:
        folder: The folder that holds phantoms.json and labels.csv.

    Example:
        manifest = read_phantoms("results/demo/data/phantoms/DATASET_ID")
    """
    folder = Path(folder)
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
    """Return one phantom's masks, and those of its landmarks that are in view."""
    files = (structure_mask(row["mask"], code) for code in MASK_VALUES)
    masks = {
        structure: file if (folder / file).exists() else None
        for structure, file in zip((*LESIONS, "disc"), files, strict=True)
    }
    points = {key: (float(row[f"{key}_x"]), float(row[f"{key}_y"])) for key in ("disc", "fovea")}
    in_view = {
        name: point
        for name, point in points.items()
        if math.dist(point, (size / 2, size / 2)) < SMALLEST_FIELD * size
    }
    return Annotation(Path(row["image"]).stem, row["split"], row["image"], masks, in_view)


# A mock of a public dataset has phantoms.json too, but no labels.csv.
FORMAT = DatasetFormat(read_phantoms, lambda names: {"phantoms.json", "labels.csv"} <= names.keys())
