"""Pools: several datasets joined into one, with splits that follow each member's."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.overlap import load_checked
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.splits import Split, draw_splits
from fundusgraph.study.dataset_specs import DatasetSpec, pooled_name
from fundusgraph.study.layout import Layout

# The parts, from the one held out furthest. "reserved" is a member's test set that the pool omits.
_RANKS = ("reserved", "test", "validation", "train")
_LEFT_OUT = {"train": "test", "validation": "test", "test": "reserved"}


def assemble_pool(layout: Layout, dataset: DatasetSpec) -> None:
    """Write a pool's manifest. Duplicates are sought again, as members may share a photograph."""
    assert dataset.pool
    samples: list[Sample] = []
    checksums: dict[str, str] = {}
    signatures: dict[str, bytes] = {}
    for member in dataset.pool.members:
        checked = load_checked(layout, member.dataset, member.protocol)
        manifest = checked.manifest
        paths = {image: str(manifest.root.absolute() / image) for image in manifest.images}
        checksums |= {path: manifest.checksums[image] for image, path in paths.items()}
        signatures |= checked.signatures
        for eye in manifest.samples:
            names = (pooled_name(member, name) for name in (eye.id, eye.patient, eye.subset))
            images = [paths[image] if image else None for image in eye.images]
            images += [None] * (dataset.views - len(images))
            samples.append(Sample(next(names), next(names), next(names), eye.grade, (*images,)))
    pooled = Manifest(Path(), samples, checksums=checksums)
    replace(pooled, copies=group_copies(signatures)).save(layout.manifest(dataset))


def draw_pooled_splits(
    layout: Layout, dataset: DatasetSpec, seeds: Sequence[int], train_only: Collection[str] = ()
) -> list[Split]:
    """Draw a pool's splits. Each eye keeps its part in its dataset's split of the same number."""
    assert dataset.pool
    parts: list[dict[str, str]] = [{} for _ in seeds]
    for member in dataset.pool.members:
        manifest = Manifest.load(layout.manifest(member.dataset))
        if member.dataset.name == dataset.pool.left_out:
            # Folds leave a member no test set of its own to reserve.
            renamed = {**_LEFT_OUT, "test": "test"} if member.protocol.folds else _LEFT_OUT
        else:
            renamed = {"test": "reserved"} if dataset.pool.left_out else {}
        seen = {eye.id for eye in manifest.samples if pooled_name(member, eye.id) in train_only}
        drawn = draw_splits(manifest, member.protocol, seeds, seen)
        for assigned, split in zip(parts, drawn, strict=True):
            for eye, part in split.parts.items():
                barred = eye in seen and renamed.get(part) == "test"
                pooled_part = "excluded" if barred else renamed.get(part, part)
                assigned[pooled_name(member, eye)] = pooled_part
    pooled = Manifest.load(layout.manifest(dataset))
    splits = [Split(_without_leaks(pooled, assigned)) for assigned in parts]
    for part in ("train", "test"):
        if not all(part in split.parts.values() for split in splits):
            raise DataError(
                f"The pool '{dataset.name}' has no eye left in its {part} set, as its members "
                "are copies of each other. Take one of them out."
            )
    return splits


def _without_leaks(manifest: Manifest, parts: dict[str, str]) -> dict[str, str]:
    """Exclude each patient who has a photograph that is also in a part held out further."""
    eyes = [eye for eye in manifest.samples if parts[eye.id] in _RANKS]
    pictures = {eye.id: [manifest.picture(image) for image in eye.images if image] for eye in eyes}
    furthest: dict[str, int] = {}
    for eye in eyes:
        for picture in pictures[eye.id]:
            furthest[picture] = min(furthest.get(picture, len(_RANKS)), _RANKS.index(parts[eye.id]))
    leaking = {
        (eye.patient, parts[eye.id])
        for eye in eyes
        if any(furthest[picture] < _RANKS.index(parts[eye.id]) for picture in pictures[eye.id])
    }
    excluded = {eye.id: "excluded" for eye in eyes if (eye.patient, parts[eye.id]) in leaking}
    merged = (parts | excluded).items()
    return {eye: "unused" if part == "reserved" else part for eye, part in merged}
