"""Prepared photographs in one memory-mapped file, so that each is decoded once."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import DataError, FormatError, listing
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import CACHE, StrPath
from fundusgraph.core.hashing import digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.images import Pixels
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.preparation import Prepared, prepare
from fundusgraph.study.recipe import Preparation

ABSENT = -1


class ImageCache:
    """A dataset's prepared photographs, memory-mapped from a cache folder.

    Args:
        folder: The folder that holds cache.json.

    Attributes:
        pixels: uint8 of shape (photographs, size, size, 3).
        index: The row of `pixels` for each photograph's SHA-256.

    Example:
        cache = ImageCache("results/open/data/cache/CACHE_ID")
        first_eye = cache.pixels[cache.rows(manifest, manifest.samples)[0]]
    """

    def __init__(self, folder: StrPath) -> None:
        folder = Path(folder)
        CACHE.read(folder)
        self._folder = folder
        index = read_csv(folder / "index.csv", ["sha256"])
        self.index = {entry["sha256"]: row for row, entry in enumerate(index)}
        try:
            self.pixels: Pixels = np.load(folder / "images.npy", mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise FormatError(
                f"{folder / 'images.npy'} is damaged ({error}). Delete {folder} and run the "
                "workflow to rebuild it."
            ) from None

    def rows(self, manifest: Manifest, samples: Sequence[Sample]) -> NDArray[np.int64]:
        """Return the row of `pixels` for each view, or `ABSENT`, in shape (eyes, views)."""
        try:
            rows = [[self.index[c] if c else ABSENT for c in manifest.contents(s)] for s in samples]
        except KeyError:
            raise FormatError(
                f"{self._folder} holds other photographs than the manifest lists. "
                "Run the workflow, which rebuilds it."
            ) from None
        return np.array(rows, dtype=np.int64).reshape(-1, len(manifest.samples[0].images))


def cache_checksum(manifest: Manifest) -> str:
    """Hash the photographs without their labels, so that a corrected label keeps the cache."""
    return digest(sorted({manifest.checksums[image] for image in manifest.images}))


def build_cache(
    manifest: Manifest, preparation: Preparation, folder: Path, threads: int = 1
) -> None:
    """Prepare every photograph into a cache folder.

    If any is unusable, name them all and write nothing.
    """
    files = {manifest.checksums[image]: manifest.root / image for image in manifest.images}
    shape = (len(files), preparation.size, preparation.size, 3)
    progress = Progress("Preparing photographs", len(files))

    def attempt(path: Path) -> Prepared | str:
        try:
            return prepare(path, preparation)
        except DataError as error:
            return str(error)

    index, faults = [], []
    with atomic_folder(folder) as partial:
        # Plain writes: through a memory map, a full disk is a bus error rather than a message.
        with (partial / "images.npy").open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            results = ordered_map(attempt, files.values(), threads)
            for checksum, result in zip(files, results, strict=True):
                if isinstance(result, str):
                    faults.append(result)
                else:
                    file.write(result.pixels.tobytes())
                    index.append((checksum, *result.box))
                progress.advance()
            file.flush()
            os.fsync(file.fileno())
        if faults:
            raise DataError(
                f"{len(faults):,} of {len(files):,} photographs cannot be used:{listing(faults)}"
            )
        write_csv(partial / "index.csv", ("sha256", "left", "top", "right", "bottom"), index)
        CACHE.write(
            partial, {"checksum": cache_checksum(manifest), "preparation": preparation.settings}
        )
