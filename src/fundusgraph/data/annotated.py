"""Photographs with true lesion masks, as a second target for a grader."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.overlap import tested_contents
from fundusgraph.data.checked import load_checked
from fundusgraph.data.masks import LESIONS
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import SplitSpec, Teacher


@dataclass(frozen=True)
class Annotated:
    """`masks` has a file for each type that it shows. `contents` are the files' checksums."""

    path: Path
    masks: Mapping[str, Path]
    contents: tuple[str, ...]


def annotated_photographs(
    layout: Layout, split: SplitSpec, held: Collection[str]
) -> list[Annotated]:
    """Those of the datasets that it learns from, less copies of the `held` and of any test set."""
    pool = split.dataset.pool
    members = pool.members if pool else (Teacher(split.dataset.origins[0], split.protocol),)
    datasets = {it.dataset.name: load_checked(layout, it.dataset, it.protocol) for it in members}
    copies = group_copies({k: v for own in datasets.values() for k, v in own.signatures.items()})
    barred = {*held}
    for own in datasets.values():
        manifest = own.manifest
        barred.update(tested_contents(own) if own.protocol.test_on else ())
        barred.update(manifest.checksums[it.image] for it in manifest.annotations if not it.teaches)
    barred = {copies.get(content, content) for content in barred}

    found = []
    for manifest in (it.manifest for k, it in datasets.items() if not pool or k != pool.left_out):
        for annotation in manifest.annotations:
            content = manifest.checksums[annotation.image]
            if annotation.masks.keys() >= {*LESIONS} and copies.get(content, content) not in barred:
                files = {name: file for name in LESIONS if (file := annotation.masks[name])}
                masks = {name: manifest.root / file for name, file in files.items()}
                contents = (content, *(f"{k} {manifest.checksums[v]}" for k, v in files.items()))
                found.append(Annotated(manifest.root / annotation.image, masks, contents))
    return found
