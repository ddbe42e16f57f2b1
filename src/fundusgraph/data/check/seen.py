"""A record of the photographs that a model was trained on, which holds no picture.

Each is known by its file's checksum, and by a perceptual hash that survives saving it again: the
signs of 512 fixed projections of its signature (Charikar, 2002).
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.files import write_text
from fundusgraph.data.check.signature import LENGTH

SEEN = "seen.txt"
# A segmenter that is not shipped stores its training photographs' signatures in this file.
TRAINING_SIGNATURES = "taught.npz"

_BITS = 512
# The mean for two signatures at the cosine from which `check` takes them for copies.
_MAX_BITS_APART = 90
_PREFIX = "like:"
_LINE = len(_PREFIX) + _BITS // 4


@dataclass(frozen=True)
class TrainingHashes:
    """The checksums and hexadecimal perceptual hashes of a model's training photographs.

    A model folder with a card of version 1 has only `checksums`.
    """

    checksums: frozenset[str] = frozenset()
    hashes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, checksums: Iterable[str], signatures: Mapping[str, bytes]) -> Self:
        """Build the record of the photographs with these checksums, from signatures by checksum."""
        files = frozenset(checksums)
        hashes = (_hashed(signatures[key]) for key in files if any(signatures.get(key, b"")))
        return cls(files, frozenset(bits.tobytes().hex() for bits in hashes))

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Read a model folder's record, or return None if it has none."""
        if not (path := folder / SEEN).is_file():
            return None
        lines = set(path.read_text("utf-8", errors="replace").split())
        hashed = {line for line in lines if line.startswith(_PREFIX) and len(line) == _LINE}
        return cls(frozenset(lines - hashed), frozenset(line[len(_PREFIX) :] for line in hashed))

    def write(self, folder: Path) -> None:
        """Write the record into a model folder."""
        lines = [*sorted(self.checksums), *(_PREFIX + bits for bits in sorted(self.hashes))]
        write_text(folder / SEEN, "".join(f"{line}\n" for line in lines))

    def __or__(self, other: "TrainingHashes") -> "TrainingHashes":
        return TrainingHashes(self.checksums | other.checksums, self.hashes | other.hashes)

    def holds(self, checksum: str, signature: bytes = b"") -> bool:
        """Tell whether this very file, or a near duplicate of it, was trained on."""
        if checksum in self.checksums:
            return True
        if not (self.hashes and any(signature)):
            return False
        apart = np.bitwise_count(self._words ^ _hashed(signature).view(np.uint64)).sum(axis=1)
        return bool(apart.min() <= _MAX_BITS_APART)

    @cached_property
    def _words(self) -> NDArray[np.uint64]:
        """The hashes as 64-bit words, one row for each."""
        joined = bytes.fromhex("".join(self.hashes))
        return np.frombuffer(joined, np.uint64).reshape(len(self.hashes), -1)


def _hashed(signature: bytes) -> NDArray[np.uint8]:
    """Return a signature's perceptual hash, as packed bits."""
    return np.packbits(_directions() @ np.frombuffer(signature, np.int8) > 0)


@cache
def _directions() -> NDArray[np.float32]:
    """Return the fixed projections. They come from SHAKE, as numpy's random streams may change."""
    stream = hashlib.shake_256(b"fundusgraph").digest(_BITS * LENGTH // 8)
    signs = np.unpackbits(np.frombuffer(stream, np.uint8)).astype(np.float32) * 2 - 1
    return signs.reshape(_BITS, LENGTH).astype(np.float32)
