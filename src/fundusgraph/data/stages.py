"""The workflow's data stages. Each leaves alone what is already up to date."""

from collections.abc import Iterable

from fundusgraph.core.errors import DataError, FormatError, listing
from fundusgraph.core.formats import CACHE, SPLIT
from fundusgraph.core.progress import say
from fundusgraph.data.cache import build_cache, cache_checksum
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.phantom.dataset import write_phantoms
from fundusgraph.data.readers import read_dataset
from fundusgraph.data.splits import draw_split
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import CacheSpec, DatasetSpec, SplitSpec


def make_manifest(layout: Layout, dataset: DatasetSpec, threads: int = 1) -> None:
    source = layout.source(dataset)
    try:
        manifest = read_dataset(dataset, source).with_checksums(threads)
    except (DataError, FormatError):
        if dataset.phantom is None:
            raise
        write_phantoms(source, dataset.phantom, dataset.views, threads)
        manifest = read_dataset(dataset, source).with_checksums(threads)
    manifest.save(layout.manifest(dataset))
    patients = len({sample.patient for sample in manifest.samples})
    say(
        f"{dataset.title}: {len(manifest.samples):,} eyes of {patients:,} patients."
        + listing([problem.message for problem in manifest.problems])
    )


def make_splits(layout: Layout, splits: Iterable[SplitSpec]) -> None:
    for spec in splits:
        manifest = Manifest.load(layout.manifest(spec.dataset))
        checksum = manifest.checksum(manifest.samples)
        if SPLIT.is_current(layout.split(spec), checksum):
            continue
        split = draw_split(manifest, spec.protocol, seed=spec.number)
        split.save(layout.split(spec), checksum)
        sizes = [
            f"{len(split.samples(manifest, p)):,} {p}" for p in ("train", "validation", "test")
        ]
        say(f"{spec.dataset.title}, split {spec.number}: {', '.join(sizes)} eyes.")
        if excluded := [sample.id for sample in split.samples(manifest, "excluded")]:
            say(f"Left out for sharing a patient or file with the test set:{listing(excluded)}")


def make_cache(layout: Layout, spec: CacheSpec, threads: int = 1) -> None:
    manifest = Manifest.load(layout.manifest(spec.dataset))
    if not CACHE.is_current(layout.cache(spec), cache_checksum(manifest)):
        build_cache(manifest, spec.preparation, layout.cache(spec), threads)
