"""The phantoms that `fundusgraph.data.phantom` draws."""

from collections import defaultdict
from pathlib import Path

from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.formats import PHANTOMS
from fundusgraph.data.manifest import Manifest, Sample


def read_phantoms(folder: Path) -> Manifest:
    PHANTOMS.read(folder)
    eyes: dict[tuple[str, str, str, int], list[str]] = defaultdict(list)
    for row in read_csv(folder / "labels.csv", ("image", "grade", "patient", "eye", "split")):
        key = (f"{row['patient']}_{row['eye']}", row["patient"], row["split"], int(row["grade"]))
        eyes[key].append(row["image"])
    return Manifest(folder, [Sample(*key, tuple(images)) for key, images in eyes.items()])
