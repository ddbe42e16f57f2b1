"""Finding the photographs that several datasets have in common."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

from fundusgraph.data.check import leaks
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.manifest import Manifest, Problem
from fundusgraph.study.specs import SplitProtocol


@dataclass(frozen=True)
class Checked:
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


def tested_contents(dataset: Checked) -> dict[str, str]:
    """Map the checksum of each photograph that can be in a grading test set to its path."""
    manifest = dataset.manifest
    protocol = dataset.protocol.given({sample.subset for sample in manifest.samples})
    images = sorted(leaks.testable_images(leaks.uses_by_photograph(manifest, protocol)))
    return {manifest.checksums[image]: str(manifest.root / image) for image in images}


def overlap(datasets: Sequence[Checked]) -> Iterator[Problem]:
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
            ours, theirs = ([p for p in occurrences if p.dataset == n] for n in (first, second))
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
