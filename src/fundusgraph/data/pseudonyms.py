"""The order in which published predictions list their eyes."""

import hmac
from collections.abc import Sequence

from fundusgraph.core.hashing import digest
from fundusgraph.data.manifest import Manifest, Sample


def keyed_order(manifest: Manifest, eyes: Sequence[Sample]) -> list[int]:
    """Return indices into `eyes`, sorted by a keyed hash of the patient's id, then of the eye's.

    The key is a hash of all the dataset's photographs. Every machine that has them finds the same
    order, and nobody else can. No record holds the key, and it does not follow from their
    checksums.

    Args:
        manifest: The dataset's manifest, with its checksums.
        eyes: The eyes of one part of a split.

    Example:
        eyes = split.samples(manifest, "test")
        archived = [eyes[index] for index in keyed_order(manifest, eyes)]
    """
    contents = sorted({manifest.checksums[image] for image in manifest.images})
    key = digest(["the key of the pseudonyms", contents]).encode()

    def place(index: int) -> list[bytes]:
        names = (f"patient {eyes[index].patient}", f"eye {eyes[index].id}")
        return [hmac.digest(key, name.encode(), "sha256") for name in names]

    return sorted(range(len(eyes)), key=place)
