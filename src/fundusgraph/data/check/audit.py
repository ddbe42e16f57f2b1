"""Auditing one dataset: reading its labels, opening its files and collecting every problem."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fundusgraph.core.search import entries
from fundusgraph.data.check import leaks
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.inspection import Inspection, inspect
from fundusgraph.data.check.kinds import KINDS
from fundusgraph.data.images import is_picture
from fundusgraph.data.manifest import Manifest, Problem
from fundusgraph.data.readers import read_dataset
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.sources import archives_in
from fundusgraph.study.split_protocol import SplitProtocol

# No `allow` goes past these. Each message says what does.
NEVER_ALLOWED = ("no_data", "unclear_patient", "unclear_visit", "unclear_scale")
_FATAL = ("invalid_row", "missing_image", "unreadable_image")
# A publisher's split is not the user's to mend, so there these are handled and reported.
_FATAL_IN_OWN_SPLIT = ("patient_leak", "duplicate_leak")
# A person with two ids leaks across a drawn split as they do across a given one.
ALLOWED_AS = {"similar_patients": "patient_leak"}


@dataclass(frozen=True)
class Audit:
    """The result of checking a dataset.

    `listed` is the manifest as the labels give it. `usable` is that manifest without the unusable
    files, and with every problem. `signatures` has each photograph's signature by checksum.
    """

    dataset: DatasetSpec
    protocol: SplitProtocol
    listed: Manifest
    usable: Manifest
    signatures: Mapping[str, bytes]

    @cached_property
    def problems(self) -> dict[str, list[Problem]]:
        """The problems grouped by kind, the most serious kind first."""
        grouped: dict[str, list[Problem]] = {kind: [] for kind in KINDS}
        for problem in self.usable.problems:
            grouped.setdefault(problem.kind, []).append(problem)
        return {kind: problems for kind, problems in grouped.items() if problems}

    @property
    def blocking(self) -> list[str]:
        """The kinds of problem that were found and that stop the workflow."""
        fatal = {*_FATAL, *(_FATAL_IN_OWN_SPLIT if self.dataset.table else ())}
        fatal = {*NEVER_ALLOWED, *fatal.difference(self.dataset.allow)}
        return [kind for kind in self.problems if ALLOWED_AS.get(kind, kind) in fatal]

    def with_problems(self, more: Sequence[Problem]) -> "Audit":
        """Return a copy of the audit with further problems."""
        return replace(self, usable=replace(self.usable, problems=[*self.usable.problems, *more]))


def check_dataset(
    dataset: DatasetSpec,
    protocol: SplitProtocol,
    folder: Path,
    threads: int = 1,
    known: Mapping[str, bytes] | None = None,
) -> Audit:
    """Read the dataset in `folder`, and look for unusable files, duplicates and leaks.

    `known` has signatures from an earlier check, by checksum, which saves decoding those files.
    """
    listed = read_dataset(dataset, folder)
    protocol = protocol.given({sample.subset for sample in listed.samples})
    inspection = inspect(listed, dataset.fundus, threads, known or {})
    usable = _without_unusable_files(listed, inspection)
    uses = leaks.uses_by_photograph(usable, protocol)
    found = [
        *_count_mismatches(dataset, listed),
        *_missing_views(listed, usable),
        *leaks.patient_leaks(listed, protocol),
        *leaks.duplicates(usable, uses),
        *leaks.annotated_copies(usable, uses),
        *_unlisted(listed),
    ]
    if dataset.table:
        found += _unlisted_folders(listed)
    elif any(problem.kind in ("missing_image", "no_masks") for problem in usable.problems):
        why = "is unpacked for you only into a folder without the dataset. Unpack it yourself."
        found += [Problem("packed_archive", f"{path} {why}") for path in archives_in(folder)]
    if lack := _why_no_training_data(dataset, protocol, listed, usable):
        found.append(Problem("no_data", lack))
    return Audit(dataset, protocol, listed, usable, inspection.signatures).with_problems(found)


def grade_counts(manifest: Manifest, grades: int) -> dict[str, list[int]]:
    """Count the eyes of each grade in each subset."""
    counts = Counter((sample.subset, sample.grade) for sample in manifest.samples)
    return {subset: [counts[subset, grade] for grade in range(grades)] for subset, _ in counts}


def _why_no_training_data(
    dataset: DatasetSpec, protocol: SplitProtocol, listed: Manifest, usable: Manifest
) -> str:
    """Say why there is nothing to train on, or return an empty string if there is something."""
    if dataset.table and not listed.samples:
        return f"{dataset.table.labels} has no row that can be used. Mend those listed below."
    if not usable.samples and (listed.samples or not usable.annotations):
        cure = "Name the folder with the photographs" if dataset.table else "Unpack it afresh"
        return f"{listed.root} has no graded photograph that can be used. {cure}."
    if dataset.table and not any(s.subset in protocol.train_on for s in usable.samples):
        return f"{dataset.table.labels} has no usable row whose split is train. Add some."
    return ""


def _without_unusable_files(listed: Manifest, inspection: Inspection) -> Manifest:
    """Drop unusable views and annotations, and each eye that has no view left."""
    faults = inspection.faults
    problems = [*listed.problems, *(faults[image] for image in listed.images if image in faults)]
    samples = []
    for sample in listed.samples:
        images = tuple(None if image in faults else image for image in sample.images)
        if any(images):
            samples.append(sample if images == sample.images else replace(sample, images=images))
    annotations = []
    for annotation in listed.annotations:
        if bad := [file for file in annotation.files if file in faults]:
            problems.append(replace(faults[bad[0]], kind="unusable_annotation"))
        else:
            annotations.append(annotation)
    usable = replace(listed, samples=samples, problems=problems, annotations=annotations)
    kept = [*usable.images, *(file for a in annotations for file in a.files)]
    checksums = {file: inspection.checksums[file] for file in kept}
    return replace(usable, checksums=checksums, copies=group_copies(inspection.signatures))


def _count_mismatches(dataset: DatasetSpec, listed: Manifest) -> Iterator[Problem]:
    """Report each subset whose counts of grades differ from the published ones."""
    for subset, counts in grade_counts(listed, len(dataset.grades)).items():
        published = dataset.published.get(subset)
        if published and list(published) != counts:
            found, expected = (f"{sum(n):,} ({'/'.join(map(str, n))})" for n in (counts, published))
            message = f"The subset {subset} has {found} eyes, where {expected} are published."
            yield Problem("count_mismatch", message)


def _missing_views(listed: Manifest, usable: Manifest) -> Iterator[Problem]:
    """Report each eye that lacks a view, unless the reader has done so."""
    said = set(listed.problems)
    kept = {sample.id: sample.images for sample in usable.samples}
    for sample in listed.samples:
        # An eye whose files are all lost is reported through them.
        images = kept.get(sample.id, sample.images)
        if absent := [str(view) for view, image in enumerate(images, 1) if image is None]:
            views = f"view{'s' * (len(absent) > 1)} {', '.join(absent)}"
            problem = Problem("missing_view", f"Eye {sample.id} lacks {views}.")
            if problem not in said:
                yield problem


def _unlisted(listed: Manifest) -> Iterator[Problem]:
    """Report the pictures that lie beside the listed ones and have no label."""
    named = [
        *listed.images,
        *(file for a in listed.annotations for file in a.files),
    ]
    folders: dict[str, set[str]] = {path.rpartition("/")[0]: set() for path in named}
    for path in (*named, *(image for problem in listed.problems for image in problem.images)):
        folder, _, name = path.rpartition("/")
        if folder in folders:
            folders[folder].add(name.lower())
    for folder, names in folders.items():
        for entry in entries(os.path.join(listed.root, folder)):  # noqa: PTH118 (Path is slow)
            if entry.name.lower() not in names and is_picture(Path(entry.path)):
                path = f"{folder}/{entry.name}" if folder else entry.name
                yield Problem("unlisted_image", f"{entry.path} has no label.", (path,))


def _unlisted_folders(listed: Manifest) -> Iterator[Problem]:
    """Report the folders of pictures that lie beside the listed ones and that no row names."""
    named = [*listed.images, *(image for problem in listed.problems for image in problem.images)]
    used = {path.rpartition("/")[0] for path in named}
    for parent in sorted({folder.rpartition("/")[0] for folder in used if folder}):
        for entry in entries(listed.root / parent):
            if entry.is_dir() and posixpath.join(parent, entry.name) not in used:
                count = sum(is_picture(Path(file.path)) for file in entries(entry.path))
                if count:
                    message = f"{entry.path} holds {count:,} pictures, and none has a label."
                    yield Problem("unlisted_image", message)
