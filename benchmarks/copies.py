"""How well signatures tell copies from other eyes: `python -m benchmarks.copies DATA_ROOT`."""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fundusgraph.core.progress import Progress
from fundusgraph.data.check.copies import SIMILARITY
from fundusgraph.data.check.signature import WORKING_SIZE, sign
from fundusgraph.data.datasets.deepdrid import read_deepdrid
from fundusgraph.data.images import read_photograph
from fundusgraph.data.preparation import locate

# Each change, and the JPEG quality at which its result is saved.
CHANGES = {
    "JPEG quality 30": (lambda image: image, 30),
    "squeezed to 224 x 224, quality 90": (lambda image: image.resize((224, 224)), 90),
    "256 px, quality 75": (lambda image: ImageOps.contain(image, (256, 256)), 75),
    "256 px, quality 40": (lambda image: ImageOps.contain(image, (256, 256)), 40),
    "128 px, quality 75": (lambda image: ImageOps.contain(image, (128, 128)), 75),
}


def unit_signature(pixels: np.ndarray) -> np.ndarray:
    values = np.frombuffer(sign(pixels, locate(pixels, Path(), True)), np.int8).astype(float)
    return values / max(1, np.linalg.norm(values))


def main(data_root: Path) -> None:
    files = sorted(data_root.rglob("*.jpg"))
    progress = Progress("Signatures", len(files))
    units, found = {}, {name: [] for name in CHANGES}
    for number, file in enumerate(files):
        units[file] = unit_signature(read_photograph(file, 2 * WORKING_SIZE))
        for name, (change, quality) in CHANGES.items() if number % 8 == 0 else ():
            saved = io.BytesIO()
            change(Image.fromarray(read_photograph(file, 512))).save(saved, "JPEG", quality=quality)
            copy = unit_signature(np.asarray(Image.open(saved)))
            found[name].append(units[file] @ copy >= SIMILARITY)
        progress.advance()
    for name, hits in found.items():
        print(f"{name}: {sum(hits)} of {len(hits)}")

    manifest = read_deepdrid(data_root / "DeepDRiD")
    owners = {manifest.root / image: s.id for s in manifest.samples for image in s.images}
    matrix, eyes = np.array([units[file] for file in owners]), np.array(list(owners.values()))
    strangers = (matrix @ matrix.T)[eyes[:, None] < eyes]
    print(f"DeepDRiD's {len(strangers):,} pairs of different eyes: at most {strangers.max():.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
