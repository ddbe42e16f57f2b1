"""Finding the photographs that several datasets have in common."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

from fundusgraph.core.errors import FormatError
from fundusgraph.data.check import leaks
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.inspection import load_signatures
from fundusgraph.data.manifest import Manifest, Problem
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import CHECK_VERSION
from fundusgraph.study.split_protocol import SplitProtocol


@dataclass(frozen=True)
class CheckedDataset:
    """A dataset that has passed its check, with each photograph's signature by checksum."""

    title: str
    manifest: Manifest
    protocol: SplitProtocol
    signatures: Mapping[str, bytes]


@dataclass(frozen=True, slots=True)
class _Occurrence:
    """A photograph in one dataset.

    It `trains` a segmenter, can be `tested` on, or both or neither.
    """

    dataset: int
    path: str
    trains: bool
    tested: bool


def tested_contents(dataset: CheckedDataset) -> dict[str, str]:
    """Map the checksum of each photograph that can be in a grading test set to its path."""
    manifest = dataset.manifest
    protocol = dataset.protocol.given({sample.subset for sample in manifest.samples})
    images = sorted(leaks.testable_images(leaks.uses_by_photograph(manifest, protocol)))
    return {manifest.checksums[image]: str(manifest.root / image) for image in images}


def overlap(datasets: Sequence[CheckedDataset]) -> Iterator[Problem]:
    """Report each photograph that two datasets share. The problems' `images` are absolute paths."""
    copies = group_copies(dict(chain(*(dataset.signatures.items() for dataset in datasets))))
    places: dict[str, list[_Occurrence]] = defaultdict(list)
    for number, dataset in enumerate(datasets):
        manifest = dataset.manifest
        protocol = dataset.protocol.given({sample.subset for sample in manifest.samples})
        tested = leaks.testable_images(leaks.uses_by_photograph(manifest, protocol))
        training_images = leaks.segmenter_training_images(manifest)
        for image in dict.fromkeys([*manifest.images, *(a.image for a in manifest.annotations)]):
            content, path = manifest.checksums[image], str((manifest.root / image).absolute())
            place = _Occurrence(number, path, image in training_images, image in tested)
            places[copies.get(content, content)].append(place)

    for occurrences in places.values():
        for first, second in combinations(sorted({place.dataset for place in occurrences}), 2):
            ours, theirs = (
                [p for p in occurrences if p.dataset == side] for side in (first, second)
            )
            yield _problem(ours, theirs, [dataset.title for dataset in datasets])


def _problem(ours: list[_Occurrence], theirs: list[_Occurrence], titles: Sequence[str]) -> Problem:
    """Describe a photograph in two datasets: as a segmenter's leak if it is one, else as shared."""
    for trained_side, tested_side in ((ours, theirs), (theirs, ours)):
        a = next((place for place in trained_side if place.trains), None)
        b = next((place for place in tested_side if place.tested), None)
        if a and b:
            message = (
                f"{a.path} ({titles[a.dataset]}) would train a segmenter, and its copy {b.path} "
                f"can be in the grading test set of {titles[b.dataset]}."
            )
            return Problem("segmenter_leak", message, (a.path, b.path))
    a, b = ours[0], theirs[0]
    message = f"{a.path} ({titles[a.dataset]}) and {b.path} ({titles[b.dataset]}) are copies."
    return Problem("shared_photograph", message, (a.path, b.path))


def signatures_name(dataset: DatasetSpec) -> str:
    """Return the name of the file in which the check stores a dataset's signatures."""
    return f"signatures-{'field' if dataset.fundus else 'frame'}-{CHECK_VERSION}.npz"


def load_checked(layout: Layout, dataset: DatasetSpec, protocol: SplitProtocol) -> CheckedDataset:
    """Load a dataset's manifest together with the signatures of all its photographs."""
    manifest = Manifest.load(layout.manifest(dataset))
    signatures = load_signatures(layout.check(dataset) / signatures_name(dataset))
    if any(manifest.checksums[image] not in signatures for image in manifest.images):
        # Without them, a search for copies would find none, and so pass.
        raise FormatError(
            f"{layout.check(dataset)} lacks the photographs' signatures. Run the workflow, which "
            "checks the dataset again."
        )
    return CheckedDataset(dataset.title, manifest, protocol, signatures)


def signatures_of(layout: Layout, dataset: DatasetSpec) -> dict[str, bytes]:
    """Load the signatures, by checksum, of a dataset or of the datasets that it is made from."""
    files = (layout.check(origin) / signatures_name(origin) for origin in dataset.origins)
    return {key: signature for file in files for key, signature in load_signatures(file).items()}
