"""Finding the eyes that a segmenter was trained on, which a grader may then only train on."""

from collections.abc import Mapping
from pathlib import Path

from fundusgraph.core.errors import FormatError
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.inspection import load_signatures
from fundusgraph.data.check.overlap import signatures_of
from fundusgraph.data.check.seen import SEEN, TRAINING_SIGNATURES, TrainingHashes
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.splits import groups_of
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.layout import Layout, given_segmenter
from fundusgraph.study.split_protocol import SplitProtocol


def seen_by(segmenter: Path, signatures: Mapping[str, bytes]) -> set[str]:
    """Return the keys of `signatures` that match a segmenter's training photographs."""
    if trained_on := load_signatures(segmenter / TRAINING_SIGNATURES):
        copies = group_copies({**trained_on, **signatures})
        known = {copies.get(key, key) for key in trained_on}
        return {key for key in signatures if copies.get(key, key) in known}
    # A shipped segmenter has only hashes, because signatures hold pictures.
    if hashed := TrainingHashes.read(segmenter):
        return {key for key, signature in signatures.items() if hashed.holds(key, signature)}
    raise FormatError(
        f"{segmenter / TRAINING_SIGNATURES} is missing or damaged, and there is no {SEEN} beside "
        "it, so a leak cannot be ruled out. Copy the segmenter's whole folder."
    )


def train_only_eyes(
    layout: Layout, dataset: DatasetSpec, manifest: Manifest, protocol: SplitProtocol
) -> set[str]:
    """Return the ids of all eyes of the patients whom the `train_only` segmenter was trained on."""
    if not (segmenter := _lesion_network(protocol)):
        return set()
    # Annotated photographs have signatures too, and lead to their copies among the graded ones.
    contents = seen_by(segmenter, signatures_of(layout, dataset))
    seen = {manifest.copies.get(content, content) for content in contents}
    return {
        eye.id
        for group in groups_of(manifest, protocol.by)
        if any(manifest.picture(image) in seen for eye in group for image in eye.images if image)
        for eye in group
    }


def split_checksum(manifest: Manifest, protocol: SplitProtocol) -> str:
    """Hash the data that a split is drawn from, and any `train_only` segmenter's training set."""
    if not (segmenter := _lesion_network(protocol)):
        return manifest.split_checksum()
    lists = [
        file_digest(path)
        for name in (TRAINING_SIGNATURES, SEEN)
        if (path := segmenter / name).is_file()
    ]
    return digest([manifest.split_checksum(), lists])


def _lesion_network(protocol: SplitProtocol) -> Path | None:
    """Return the folder of the lesion segmenter that `train_only` names, if there is one."""
    return given_segmenter(protocol.train_only.weights[0]) if protocol.train_only else None
