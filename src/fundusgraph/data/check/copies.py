"""Finding the signatures that are nearly the same, without comparing all pairs.

Each signature is hashed to bits by random hyperplanes, so that similar ones share most bits
(Charikar, 2002). Sorted by any word of those bits, similar ones are then likely to be neighbours.
Time grows as n log n, and memory as n.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from fundusgraph.core.progress import Progress
from fundusgraph.data.check.signature import LENGTH

# The cosine from which two signatures show one photograph. docs/own-data.md has the measurements.
SIMILARITY = 0.85

_SORTINGS = 64
_NEIGHBOURS = 8
# Of the first 256 bits, a pair at the threshold differs in 45 +- 6, and strangers in about 128.
_MAX_BITS_APART = 72
_BLOCK = 4096

Signatures = NDArray[np.int8]


def group_copies(signatures: Mapping[str, bytes]) -> dict[str, str]:
    """Group near-duplicate signatures, and map each member's key to its group's smallest key."""
    featureless = bytes(LENGTH)
    keys = sorted(key for key, signature in signatures.items() if signature != featureless)
    matrix = np.frombuffer(b"".join(signatures[key] for key in keys), np.int8).reshape(-1, LENGTH)
    groups = DisjointSet()
    for pair in similar_pairs(matrix):
        for row in pair:
            groups.add(keys[row])
        groups.merge(*(keys[row] for row in pair))
    return {key: group[0] for group in map(sorted, groups.subsets()) for key in group}


def similar_pairs(signatures: Signatures) -> Iterator[tuple[int, int]]:
    """Yield pairs of rows whose cosine similarity is at least `SIMILARITY`.

    A pair may come more than once. Of a large group come enough pairs to connect it, and not all.
    """
    if len(signatures) < 2:
        return
    words = _hashed(signatures)
    short = np.ascontiguousarray(words[:, :8]).view(np.uint64)
    progress = Progress("Looking for copies", _SORTINGS)
    for sorting in range(_SORTINGS):
        order = np.argsort(words[:, sorting], kind="stable")
        codes = np.ascontiguousarray(short[order].T)
        for gap in range(1, _NEIGHBOURS + 1):
            apart = np.bitwise_count(codes[:, :-gap] ^ codes[:, gap:]).sum(axis=0, dtype=np.uint16)
            places = np.flatnonzero(apart <= _MAX_BITS_APART)
            for start in range(0, len(places), _BLOCK):
                block = places[start : start + _BLOCK]
                first, second = order[block], order[block + gap]
                same = cosine(signatures[first], signatures[second]) >= SIMILARITY
                yield from zip(first[same].tolist(), second[same].tolist(), strict=True)
        progress.advance()


def cosine(first: Signatures, second: Signatures) -> NDArray[np.float32]:
    """Return the cosine similarity of each row of `first` with the same row of `second`."""
    a, b = first.astype(np.float32), second.astype(np.float32)
    return np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)).clip(min=1)


def _hashed(signatures: Signatures) -> NDArray[np.uint32]:
    """Hash each signature to one 32-bit word for each sorting, in shape (signatures, sortings)."""
    planes = np.random.default_rng(0).standard_normal((LENGTH, 32 * _SORTINGS), np.float32)
    blocks = (signatures[start : start + _BLOCK] for start in range(0, len(signatures), _BLOCK))
    bits = [np.packbits(block.astype(np.float32) @ planes > 0, axis=1) for block in blocks]
    return np.concatenate(bits).view(np.uint32)
