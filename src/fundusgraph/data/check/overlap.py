"""Photographs that several datasets have in common."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.leaks import teaching, testable, uses_by_picture
from fundusgraph.data.manifest import Manifest, Problem
from fundusgraph.study.specs import SplitProtocol


@dataclass(frozen=True)
class Checked:
    """What is needed of a dataset that has been checked."""

    title: str
    manifest: Manifest
    protocol: SplitProtocol
    signatures: Mapping[str, bytes]


@dataclass(frozen=True, slots=True)
class _Place:
    dataset: int
    path: str
    teaches: bool
    tested: bool


def tested_contents(dataset: Checked) -> dict[str, str]:
    """The path of each photograph that can be in a grading test set, by its checksum."""
    manifest = dataset.manifest
    protocol = dataset.protocol.given({sample.subset for sample in manifest.samples})
    images = sorted(testable(uses_by_picture(manifest, protocol)))
    return {manifest.checksums[image]: str(manifest.root / image) for image in images}


def overlap(datasets: Sequence[Checked]) -> Iterator[Problem]:
    """The problems' `images` are whole paths."""
    copies = group_copies(
        {key: it for dataset in datasets for key, it in dataset.signatures.items()}
    )
    places: dict[str, list[_Place]] = defaultdict(list)
    for number, dataset in enumerate(datasets):
        manifest = dataset.manifest
        protocol = dataset.protocol.given({sample.subset for sample in manifest.samples})
        tested, teachers = testable(uses_by_picture(manifest, protocol)), teaching(manifest)
        for image in dict.fromkeys([*manifest.images, *(a.image for a in manifest.annotations)]):
            content, path = manifest.checksums[image], str((manifest.root / image).absolute())
            place = _Place(number, path, image in teachers, image in tested)
            places[copies.get(content, content)].append(place)

    for own in places.values():
        for first, second in combinations(sorted({place.dataset for place in own}), 2):
            ours, theirs = ([p for p in own if p.dataset == it] for it in (first, second))
            yield _problem(ours, theirs, [dataset.title for dataset in datasets])


def _problem(ours: list[_Place], theirs: list[_Place], titles: Sequence[str]) -> Problem:
    for teachers, examined in ((ours, theirs), (theirs, ours)):
        a = next((place for place in teachers if place.teaches), None)
        b = next((place for place in examined if place.tested), None)
        if a and b:
            message = (
                f"{a.path} ({titles[a.dataset]}) would teach a segmenter, and its copy {b.path} "
                f"can be in the grading test set of {titles[b.dataset]}."
            )
            return Problem("segmenter_leak", message, (a.path, b.path))
    a, b = ours[0], theirs[0]
    message = f"{a.path} ({titles[a.dataset]}) and {b.path} ({titles[b.dataset]}) are copies."
    return Problem("shared_photograph", message, (a.path, b.path))
