"""The order in which published predictions list their eyes."""

import hmac
from collections.abc import Sequence

from fundusgraph.core.hashing import digest
from fundusgraph.data.manifest import Manifest, Sample


def keyed_order(manifest: Manifest, eyes: Sequence[Sample]) -> list[int]:
    """Indices into `eyes`, sorted by a keyed hash of the patient's id, then of the eye's.

    The key is a hash of all the dataset's photographs. Every machine that has them finds the same
    order, and nobody else can. No record holds the key, and the records' checksums are hashes of
    other texts, from which it does not follow.
    """
    contents = sorted({manifest.checksums[image] for image in manifest.images})
    key = digest(["the key of the pseudonyms", contents]).encode()

    def place(index: int) -> list[bytes]:
        names = (f"patient {eyes[index].patient}", f"eye {eyes[index].id}")
        return [hmac.digest(key, name.encode(), "sha256") for name in names]

    return sorted(range(len(eyes)), key=place)
