"""Storing each photograph's lesion mask, for the models that take one beside the picture.

A mask is nearly all black, so each is compressed separately, and unpacked when a batch needs it.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import LESION_MASKS, StrPath
from fundusgraph.data.images import Pixels

_COLUMNS = ("sha256", "start", "end")


def pooled(mask: NDArray[np.bool_], size: int) -> NDArray[np.bool_]:
    """Resize a square mask by max pooling.

    Averaging would leave a one-pixel microaneurysm of 1024 px a twentieth of its value at 224.
    """
    nearest = cv2.resize(mask.astype(np.uint8), (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
    result = np.asarray(nearest, dtype=bool)
    result[tuple((2 * axis + 1) * size // (2 * len(mask)) for axis in mask.nonzero())] = True
    return result


def has_masks(folder: Path) -> bool:
    """Tell whether a findings folder has all the files of its lesion masks."""
    files = [LESION_MASKS.path(folder), *(folder / name for name in LESION_MASKS.files)]
    return all(file.exists() for file in files)


class LesionMasks:
    """Stored lesion masks, indexed like a uint8 array (photographs, size, size), 255 on lesions.

    Args:
        folder: The findings folder that holds masks.json.
        contents: The SHA-256 of each photograph, in the order in which they are to be indexed.

    Example:
        masks = LesionMasks(folder, list(cache.index))
        first_two = masks[np.array([0, 1])]
    """

    def __init__(self, folder: StrPath, contents: Sequence[str]) -> None:
        folder = Path(folder)
        self._folder, self._size = folder, int(LESION_MASKS.read(folder)["size"])
        try:
            self._bytes = np.load(folder / "masks.npy", mmap_mode="r")
            index = {row["sha256"]: row for row in read_csv(folder / "masks.csv", _COLUMNS)}
            rows = (index[checksum] for checksum in contents)
            self._spans = [slice(int(row["start"]), int(row["end"])) for row in rows]
        except (EOFError, KeyError, OSError, ValueError) as error:
            raise self._damaged(error) from None

    def packed(self, row: int) -> bytes:
        """Return one mask's compressed bytes."""
        return bytes(self._bytes[self._spans[row]])

    def __getitem__(self, rows: NDArray[np.int64]) -> Pixels:
        masks = np.empty((*rows.shape, self._size, self._size), np.uint8)
        try:
            for place, row in np.ndenumerate(rows):
                bits = np.frombuffer(zlib.decompress(self.packed(int(row))), np.uint8)
                masks[place] = 255 * np.unpackbits(bits)[: self._size**2].reshape(self._size, -1)
        except (ValueError, zlib.error) as error:
            raise self._damaged(error) from None
        return masks

    def _damaged(self, error: Exception) -> FormatError:
        """Build the error for masks that cannot be read."""
        return FormatError(
            f"The lesion masks in {self._folder} are damaged or incomplete ({error}). Delete that "
            "folder and run the workflow to rebuild it."
        )


@dataclass(frozen=True)
class PackedMasks:
    """Collects compressed masks of side `size` for writing, keyed by the photograph's checksum."""

    size: int
    packed: dict[str, bytes] = field(default_factory=dict)

    def add(self, content: str, lesions: NDArray[np.bool_]) -> None:
        """Add the union of a photograph's lesion masks, which have shape (types, side, side)."""
        bits = np.packbits(pooled(lesions.max(axis=0), self.size))
        self.packed[content] = zlib.compress(bits.tobytes())

    def resume(self, folder: Path, contents: Sequence[str]) -> None:
        """Add the masks that `folder` already stores for the photographs with these checksums."""
        stored = LesionMasks(folder, contents)
        self.packed.update({content: stored.packed(row) for row, content in enumerate(contents)})

    def write(self, folder: Path) -> None:
        """Write the masks into a findings folder that is being built."""
        bounds = np.cumsum([0, *map(len, self.packed.values())]).tolist()
        rows = zip(self.packed, bounds[:-1], bounds[1:], strict=True)
        np.save(folder / "masks.npy", np.frombuffer(b"".join(self.packed.values()), np.uint8))
        write_csv(folder / "masks.csv", _COLUMNS, rows)
        LESION_MASKS.write(folder, {"size": self.size})
