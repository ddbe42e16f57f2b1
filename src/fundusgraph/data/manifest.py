"""The manifest: every eye of a dataset in one form, whatever layout it came in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import MANIFEST
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress

_COLUMNS = ("sample", "patient", "subset", "grade", "view", "image", "sha256")


@dataclass(frozen=True, slots=True)
class Sample:
    """One eye at one visit.

    `subset` is the publisher's name for its part of the dataset. `images` has a path for each
    view, relative to the manifest's root, or None where the eye lacks that view.
    """

    id: str
    patient: str
    subset: str
    grade: int
    images: tuple[str | None, ...]


@dataclass(frozen=True)
class Problem:
    """Something that a reader left out or worked around."""

    kind: str
    message: str


@dataclass(frozen=True)
class Manifest:
    """`checksums` maps each image path to the SHA-256 of its file."""

    root: Path
    samples: Sequence[Sample]
    problems: Sequence[Problem] = field(default_factory=list)
    checksums: Mapping[str, str] = field(default_factory=dict)

    @property
    def images(self) -> list[str]:
        paths = (image for sample in self.samples for image in sample.images if image)
        return list(dict.fromkeys(paths))

    def contents(self, sample: Sample) -> list[str | None]:
        """The checksum of each view."""
        return [image and self.checksums[image] for image in sample.images]

    def checksum(self, samples: Iterable[Sample]) -> str:
        """Changes with these samples' labels or pixels, and not when their files move."""
        return digest([[s.id, s.patient, s.subset, s.grade, self.contents(s)] for s in samples])

    def with_checksums(self, threads: int = 1) -> Self:
        images = self.images
        if missing := [image for image in images if not (self.root / image).is_file()]:
            raise DataError(
                f"{len(missing):,} of the {len(images):,} photographs that the labels list are not "
                f"under {self.root}. Unpack the whole dataset there. Missing:{listing(missing, 5)}"
            )
        progress = Progress("Checksums", len(images))
        checksums = {}
        digests = ordered_map(file_digest, (self.root / image for image in images), threads)
        for image, checksum in zip(images, digests, strict=True):
            checksums[image] = checksum
            progress.advance()
        return type(self)(self.root, self.samples, self.problems, checksums)

    def save(self, folder: Path) -> None:
        rows = (
            (s.id, s.patient, s.subset, s.grade, view, image, self.checksums.get(image or ""))
            for s in self.samples
            for view, image in enumerate(s.images, 1)
        )
        with atomic_folder(folder) as partial:
            write_csv(partial / "photographs.csv", _COLUMNS, rows)
            problems = [asdict(problem) for problem in self.problems]
            MANIFEST.write(partial, {"root": str(self.root.absolute()), "problems": problems})

    @classmethod
    def load(cls, folder: Path) -> Self:
        record = MANIFEST.read(folder)
        eyes: dict[tuple[str, str, str, int], list[str | None]] = {}
        checksums = {}
        for row in read_csv(folder / "photographs.csv", _COLUMNS):
            key = (row["sample"], row["patient"], row["subset"], int(row["grade"]))
            eyes.setdefault(key, []).append(row["image"] or None)
            if row["sha256"]:
                checksums[row["image"]] = row["sha256"]
        samples = [Sample(*key, tuple(images)) for key, images in eyes.items()]
        problems = [Problem(**problem) for problem in record["problems"]]
        return cls(Path(record["root"]), samples, problems, checksums)
