"""The kinds of file that publishers ship."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

from fundusgraph.core.files import write_text
from fundusgraph.data.images import Pixels
from fundusgraph.data.phantom.camera import MASK_VALUES, Photograph


def save_picture(path: Path, pixels: Pixels) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Chroma subsampling would wash out a microaneurysm.
    options = {"quality": 95, "subsampling": 0} if path.suffix.lower() == ".jpg" else {}
    Image.fromarray(pixels).save(path, None, **options)


def mask_of(shot: Photograph, structure: str) -> Pixels:
    """White on black. `structure` is a key of `MASK_VALUES`."""
    mask: Pixels = (shot.mask == MASK_VALUES[structure]).astype("uint8") * 255
    return mask


def save_table(path: Path, rows: Iterable[Sequence[object]], separator: str = ",") -> None:
    write_text(path, "".join(separator.join(map(str, row)) + "\n" for row in rows))
