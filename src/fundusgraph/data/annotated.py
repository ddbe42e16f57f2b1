"""Photographs with ground-truth lesion masks, which give a grader an auxiliary training target."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.overlap import load_checked, tested_contents
from fundusgraph.data.masks import LESIONS
from fundusgraph.study.dataset_specs import DatasetUse
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import SplitSpec


@dataclass(frozen=True)
class AnnotatedPhotograph:
    """A photograph with its ground-truth lesion masks.

    `masks` has a file for each lesion type that is present. `contents` has the checksum of the
    photograph, and then that of each mask.
    """

    path: Path
    masks: Mapping[str, Path]
    contents: tuple[str, ...]


def annotated_photographs(
    layout: Layout, split: SplitSpec, held: Collection[str]
) -> list[AnnotatedPhotograph]:
    """Return the photographs with lesion masks that a run on `split` may train on.

    They come from the run's training datasets. Duplicates of any test photograph, or of one whose
    checksum is in `held`, are left out.
    """
    pool = split.dataset.pool
    members = pool.members if pool else (DatasetUse(split.dataset.origins[0], split.protocol),)
    datasets = {m.dataset.name: load_checked(layout, m.dataset, m.protocol) for m in members}
    copies = group_copies(
        dict(chain(*(checked.signatures.items() for checked in datasets.values())))
    )
    barred = {*held}
    for checked in datasets.values():
        manifest = checked.manifest
        barred.update(tested_contents(checked) if checked.protocol.test_on else ())
        barred.update(
            manifest.checksums[a.image] for a in manifest.annotations if not a.is_training
        )
    barred = {copies.get(content, content) for content in barred}

    found = []
    used = [name for name in datasets if not pool or name != pool.left_out]
    for manifest in (datasets[name].manifest for name in used):
        for annotation in manifest.annotations:
            content = manifest.checksums[annotation.image]
            if annotation.masks.keys() >= {*LESIONS} and copies.get(content, content) not in barred:
                files = {name: file for name in LESIONS if (file := annotation.masks[name])}
                masks = {name: manifest.root / file for name, file in files.items()}
                mask_sums = (f"{name} {manifest.checksums[file]}" for name, file in files.items())
                contents = (content, *mask_sums)
                found.append(AnnotatedPhotograph(manifest.root / annotation.image, masks, contents))
    return found
