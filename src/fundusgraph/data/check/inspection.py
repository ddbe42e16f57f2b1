"""Opening each file of a dataset once, for its checksum, its signature and any fault."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fundusgraph.core.errors import DataError
from fundusgraph.core.files import atomic_file
from fundusgraph.core.hashing import file_digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.check.signature import LENGTH, WORKING_SIZE, sign
from fundusgraph.data.images import opened, read_photograph
from fundusgraph.data.manifest import Manifest, Problem
from fundusgraph.data.masks import read_mask
from fundusgraph.data.preparation import BlankError, locate

MAX_FILE_BYTES = 2**30


@dataclass
class Inspection:
    """What opening the files showed: `checksums` and `faults` by path, `signatures` by checksum."""

    checksums: dict[str, str] = field(default_factory=dict)
    faults: dict[str, Problem] = field(default_factory=dict)
    signatures: dict[str, bytes] = field(default_factory=dict)


def inspect(
    manifest: Manifest, fundus: bool, threads: int, known: Mapping[str, bytes]
) -> Inspection:
    """Open every photograph and mask. A photograph whose checksum is in `known` is not decoded."""
    root, result = manifest.root, Inspection()
    # Each file, with the photograph that it must fit if it is a mask.
    files: dict[str, str | None] = dict.fromkeys(manifest.images)
    for annotation in manifest.annotations:
        files |= {annotation.image: None, **dict.fromkeys(annotation.mask_files, annotation.image)}
    for name in files:
        if not _exists(root / name):
            result.faults[name] = Problem("missing_image", f"{root / name} is missing.")
    present = [name for name in files if name not in result.faults]

    def examine(name: str) -> tuple[str, bytes | None] | Problem:
        path = root / name
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise DataError(f"{path} is over {MAX_FILE_BYTES >> 30} GiB. Scale it down.")
            if owner := files[name]:
                _require_fit(path, None if owner in result.faults else root / owner)
                return file_digest(path), None
            checksum = file_digest(path)
            if checksum in known:
                return checksum, known[checksum]
            photograph = read_photograph(path, at_least=2 * WORKING_SIZE)
            return checksum, sign(photograph, locate(photograph, path, fundus))
        except BlankError:
            return Problem("blank_image", f"{path} is blank, and is left out.", (name,))
        except DataError as error:
            return Problem("unreadable_image", str(error), (name,))
        except OSError as error:
            message = f"{path} cannot be read: {error.strerror}. Check its permissions."
            return Problem("unreadable_image", message, (name,))

    progress = Progress("Checking files", len(present))
    for name, outcome in zip(present, ordered_map(examine, present, threads), strict=True):
        if isinstance(outcome, Problem):
            result.faults[name] = outcome
        else:
            result.checksums[name], signature = outcome
            if signature:
                result.signatures[outcome[0]] = signature
        progress.advance()
    return result


def _exists(path: Path) -> bool:
    """Tell whether a path is a file, without raising on one that cannot be looked up."""
    try:
        return path.is_file()
    except OSError:  # A name too long for any file, or a folder that may not be entered.
        return False


def _require_fit(mask: Path, photograph: Path | None) -> None:
    """Raise a `DataError` if a mask cannot be read, or differs from its photograph in size."""
    height, width = read_mask(mask).shape
    if photograph:
        with opened(photograph) as image:
            size = image.size
        if sorted(size) != sorted((width, height)):  # Either may be stored on its side.
            raise DataError(
                f"{mask} is {width} x {height} px, and its photograph {size[0]} x {size[1]}. "
                "Restore the publisher's files."
            )


def save_signatures(path: Path, signatures: Mapping[str, bytes]) -> None:
    """Write signatures, keyed by checksum, to an npz file."""
    with atomic_file(path) as partial, partial.open("wb") as file:
        values = np.frombuffer(b"".join(signatures.values()), np.int8).reshape(-1, LENGTH)
        np.savez(file, sha256=np.array(list(signatures), dtype="S64"), signatures=values)


def load_signatures(path: Path) -> dict[str, bytes]:
    """Read signatures by checksum. An absent or damaged file gives none."""
    try:
        with np.load(path) as stored:
            rows = zip(stored["sha256"], stored["signatures"], strict=True)
            return {checksum.decode(): signature.tobytes() for checksum, signature in rows}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return {}
