"""Several datasets as one: its manifest, and splits that respect each member's own."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from fundusgraph.core.errors import DataError
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.checked import load_checked
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.splits import Split, draw_splits
from fundusgraph.study.dataset_specs import pooled_name
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import DatasetSpec

# From the part that is held out furthest. A member's test set is that even where it is unused.
_RANKS = ("reserved", "test", "validation", "train")
_LEFT_OUT = {"train": "test", "validation": "test", "test": "reserved"}


def assemble_pool(layout: Layout, dataset: DatasetSpec) -> None:
    """Copies are sought anew, as two members may have a photograph in common."""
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
    """Each eye has the part that it has in its own dataset's split of the same number."""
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
        for own, split in zip(parts, drawn, strict=True):
            for eye, part in split.parts.items():
                barred = eye in seen and renamed.get(part) == "test"
                own[pooled_name(member, eye)] = "excluded" if barred else renamed.get(part, part)
    pooled = Manifest.load(layout.manifest(dataset))
    splits = [Split(_without_leaks(pooled, own)) for own in parts]
    for part in ("train", "test"):
        if not all(part in split.parts.values() for split in splits):
            raise DataError(
                f"The pool '{dataset.name}' has no eye left in its {part} set, as its members "
                "are copies of each other. Take one of them out."
            )
    return splits


def _without_leaks(manifest: Manifest, parts: dict[str, str]) -> dict[str, str]:
    """A patient is excluded if a photograph of theirs is also in a part held out further."""
    eyes = [eye for eye in manifest.samples if parts[eye.id] in _RANKS]
    pictures = {eye.id: [manifest.picture(it) for it in eye.images if it] for eye in eyes}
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
    return {eye: "unused" if it == "reserved" else it for eye, it in (parts | excluded).items()}
