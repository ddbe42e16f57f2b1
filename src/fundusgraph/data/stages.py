"""The workflow's data stages. Splits and caches that are up to date are left alone."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from fundusgraph.core.errors import DataError, FormatError, listing
from fundusgraph.core.files import atomic_folder, write_path_list
from fundusgraph.core.formats import CACHE, CHECK, CHECK_SUMMARY, MANIFEST, SPLIT
from fundusgraph.core.progress import detail, say
from fundusgraph.data.cache import build_cache, cache_checksum
from fundusgraph.data.check import summary
from fundusgraph.data.check.audit import Audit, check_dataset
from fundusgraph.data.check.contact_sheet import write_contact_sheet
from fundusgraph.data.check.inspection import load_signatures, save_signatures
from fundusgraph.data.check.overlap import load_checked, overlap, signatures_name
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.phantom.dataset import write_phantoms
from fundusgraph.data.phantom.layouts import write_stand_ins
from fundusgraph.data.pools import draw_pooled_splits
from fundusgraph.data.readers import read_dataset
from fundusgraph.data.splits import draw_splits
from fundusgraph.data.train_only import split_checksum, train_only_eyes
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import CacheSpec, SplitSpec
from fundusgraph.study.split_protocol import SplitProtocol


def make_manifest(
    layout: Layout, dataset: DatasetSpec, threads: int = 1, protocol: SplitProtocol | None = None
) -> None:
    """Check a dataset and write the check's report. Write its manifest only if it passes."""
    source, folder = layout.source(dataset), layout.check(dataset)
    if dataset.stand_in:
        write_stand_ins(layout.data_root, [dataset], threads)
    if dataset.phantom:
        try:
            read_dataset(dataset, source).with_checksums(threads)
        except (DataError, FormatError):
            write_phantoms(source, dataset.phantom, dataset.views, threads)
    # Or the later stages, run by hand, would go on with data that has since failed its check.
    MANIFEST.path(layout.manifest(dataset)).unlink(missing_ok=True)
    known = load_signatures(folder / signatures_name(dataset))
    audit = check_dataset(dataset, protocol or SplitProtocol(()), source, threads, known)
    with atomic_folder(folder) as partial:
        CHECK.write(partial, summary.as_json(audit))
        summary.write_problems(partial / "problems.csv", audit.usable.problems)
        write_contact_sheet(partial / "contact_sheet.jpg", audit.usable.root, audit.problems)
        save_signatures(partial / signatures_name(dataset), audit.signatures)
        if dataset.table:
            write_path_list(
                partial / layout.photograph_list(dataset).name, _watched(audit, layout.root)
            )
    (say if audit.problems else detail)(summary.as_text(audit))
    if audit.problems:
        say(f"\nThe whole list, and a contact sheet, are in {folder}.")
    summary.require_sound(audit)
    audit.usable.save(layout.manifest(dataset))
    with atomic_folder(layout.check_summary(dataset)) as partial:
        CHECK_SUMMARY.write(partial, summary.counts(audit))


def _watched(audit: Audit, results: Path) -> set[str]:
    """List the photographs, and the folders of missing ones, whose change needs a new check."""
    paths = {audit.listed.root.absolute() / image for image in audit.listed.images}
    if "missing_image" in audit.problems:  # They may come under another spelling of their name.
        folders = {path.parent for path in paths}
        paths |= folders.difference(results.absolute().parents)
    return set(map(str, paths))


def make_overlap(layout: Layout, protocols: Iterable[tuple[DatasetSpec, SplitProtocol]]) -> None:
    """List the photographs that several datasets share.

    Each dataset's models are tested on that dataset, so nothing found here stops the study.
    """
    datasets = [load_checked(layout, dataset, protocol) for dataset, protocol in protocols]
    problems = list(overlap(datasets))
    summary.write_problems(layout.overlap, problems)
    say(
        f"Photographs that the datasets have in common: {len(problems):,}. See {layout.overlap}."
        + listing([problem.message for problem in problems], 5)
    )


def make_splits(layout: Layout, splits: Iterable[SplitSpec]) -> None:
    """Draw and save those of the splits that are missing or were drawn from other data."""
    for (dataset, protocol), group in groupby(splits, lambda spec: (spec.dataset, spec.protocol)):
        manifest = Manifest.load(layout.manifest(dataset))
        checksum = split_checksum(manifest, protocol)
        due = [spec for spec in group if not SPLIT.is_current(layout.split(spec), checksum)]
        seeds = [spec.number for spec in due]
        if seen := train_only_eyes(layout, dataset, manifest, protocol):
            say(f"{dataset.title}: {len(seen):,} eyes never validate or test, by 'train_only'.")
        if dataset.pool:
            drawn = draw_pooled_splits(layout, dataset, seeds, seen)
        else:
            drawn = draw_splits(manifest, protocol, seeds, seen)
        for spec, split in zip(due, drawn, strict=True):
            split.save(layout.split(spec), checksum)
            sizes = Counter(split.parts.values())
            counts = ", ".join(
                f"{sizes[part]:,} {part}" for part in ("train", "validation", "test")
            )
            detail(f"{dataset.title}, split {spec.number}: {counts} eyes.")
        if drawn and (excluded := [eye.id for eye in drawn[0].samples(manifest, "excluded")]):
            say(f"Left out for sharing a patient or picture with held-out eyes:{listing(excluded)}")


def make_cache(layout: Layout, spec: CacheSpec, threads: int = 1) -> None:
    """Build an image cache, unless it already holds the manifest's photographs."""
    manifest = Manifest.load(layout.manifest(spec.dataset))
    if not CACHE.is_current(layout.cache(spec), cache_checksum(manifest)):
        build_cache(manifest, spec.preparation, layout.cache(spec), threads)
