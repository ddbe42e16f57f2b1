"""The manifest: every eye of a dataset in one form, whatever layout it came in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import MANIFEST, StrPath
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress

_COLUMNS = ("sample", "patient", "subset", "grade", "view", "image", "sha256")
_ANNOTATION_COLUMNS = ("annotation", "subset", "role", "file", "sha256", "x", "y")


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


@dataclass(frozen=True, slots=True)
class Annotation:
    """A photograph with ground truth for a segmenter. The subset "test" is never trained on.

    `masks` has a path for each structure that was annotated, or None where there is none of it.
    `points` has the centres of "disc" and "fovea", as (x, y) in the photograph's pixels.
    """

    id: str
    subset: str
    image: str
    masks: Mapping[str, str | None] = field(default_factory=dict)
    points: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def mask_files(self) -> list[str]:
        """The paths of the masks that have a file."""
        return list(filter(None, self.masks.values()))

    @property
    def files(self) -> list[str]:
        """The paths of the photograph and its masks."""
        return [self.image, *self.mask_files]

    @property
    def is_training(self) -> bool:
        """Whether a segmenter may be trained on this photograph."""
        return self.subset != "test"


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that was left out or worked around, with the photographs that it concerns."""

    kind: str
    message: str
    images: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest:
    """A dataset's eyes, annotations and problems, with paths relative to `root`.

    `checksums` maps each file's path to its SHA-256. `copies` maps the checksums of files that show
    one photograph to the smallest among them. `notes` say how a user's table was read, and
    `view_names` what the table calls the views.
    """

    root: Path
    samples: Sequence[Sample]
    problems: Sequence[Problem] = field(default_factory=list)
    checksums: Mapping[str, str] = field(default_factory=dict)
    annotations: Sequence[Annotation] = field(default_factory=list)
    copies: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = field(default_factory=list)
    view_names: Sequence[str] = field(default_factory=list)

    @property
    def images(self) -> list[str]:
        """The path of each graded photograph, once."""
        paths = (image for sample in self.samples for image in sample.images if image)
        return list(dict.fromkeys(paths))

    def contents(self, sample: Sample) -> list[str | None]:
        """Return the checksum of each of an eye's views, or None for a missing one."""
        return [image and self.checksums[image] for image in sample.images]

    def picture(self, image: str) -> str:
        """Return a key that a photograph shares with its duplicates, and with nothing else."""
        content = self.checksums.get(image, image)
        return self.copies.get(content, content)

    def checksum(self, samples: Iterable[Sample]) -> str:
        """Hash these samples' labels and file contents, and not their paths."""
        return digest([[s.id, s.patient, s.subset, s.grade, self.contents(s)] for s in samples])

    def split_checksum(self) -> str:
        """Hash all that a split is drawn from: the samples and their duplicates."""
        checksum = self.checksum(self.samples)
        return digest([checksum, self.copies]) if self.copies else checksum

    def segmentations(self) -> list[Annotation]:
        """Return the annotations that have masks, and raise a `DataError` if there are none."""
        if masked := [annotation for annotation in self.annotations if annotation.masks]:
            return masked
        causes = [problem.message for problem in self.problems if problem.kind == "no_masks"]
        raise DataError(" ".join(causes) or f"{self.root} has no masks. Use a dataset that has.")

    def with_checksums(self, threads: int = 1) -> Self:
        """Return a copy with the graded photographs' checksums. Every file must exist."""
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
        return replace(self, checksums=checksums)

    def save(self, folder: Path) -> None:
        """Write the manifest as a folder, atomically."""
        rows = (
            (s.id, s.patient, s.subset, s.grade, view, image, self.checksums.get(image or ""))
            for s in self.samples
            for view, image in enumerate(s.images, 1)
        )
        record = {
            "root": str(self.root.absolute()),
            "notes": list(self.notes),
            "problems": [asdict(problem) for problem in self.problems],
            "copies": dict(self.copies),
            "view_names": list(self.view_names),
        }
        with atomic_folder(folder) as partial:
            write_csv(partial / "photographs.csv", _COLUMNS, rows)
            write_csv(partial / "annotations.csv", _ANNOTATION_COLUMNS, self._annotation_rows())
            MANIFEST.write(partial, record)

    def _annotation_rows(self) -> Iterator[tuple[object, ...]]:
        """Yield the rows of annotations.csv: one for each photograph, mask and landmark."""
        for a in self.annotations:
            for role, file in {"photograph": a.image, **a.masks}.items():
                yield a.id, a.subset, role, file, self.checksums.get(file or ""), None, None
            for role, point in a.points.items():
                yield a.id, a.subset, role, None, None, *point

    @classmethod
    def load(cls, folder: StrPath) -> Self:
        """Load a stored manifest of any released version.

        Args:
            folder: The folder that holds manifest.json.

        Example:
            manifest = Manifest.load("results/open/data/manifests/DATASET_ID")
            grades = [eye.grade for eye in manifest.samples]
        """
        folder = Path(folder)
        record = MANIFEST.read(folder)
        eyes: dict[tuple[str, str, str, int], list[str | None]] = {}
        checksums = {}
        for row in read_csv(folder / "photographs.csv", _COLUMNS):
            key = (row["sample"], row["patient"], row["subset"], int(row["grade"]))
            eyes.setdefault(key, []).append(row["image"] or None)
            if row["sha256"]:
                checksums[row["image"]] = row["sha256"]
        annotated = record["format_version"] >= 2
        rows = list(read_csv(folder / "annotations.csv", _ANNOTATION_COLUMNS)) if annotated else []
        checksums |= {row["file"]: row["sha256"] for row in rows if row["sha256"]}
        return cls(
            Path(record["root"]),
            [Sample(*key, tuple(images)) for key, images in eyes.items()],
            [Problem(p["kind"], p["message"], (*p.get("images", ()),)) for p in record["problems"]],
            checksums,
            _annotations(rows),
            record.get("copies", {}),
            record.get("notes", []),
            record.get("view_names", []),
        )


def _annotations(rows: Iterable[Mapping[str, str]]) -> list[Annotation]:
    """Rebuild the annotations from the rows of annotations.csv."""
    grouped: dict[tuple[str, str], list[Mapping[str, str]]] = {}
    for row in rows:
        grouped.setdefault((row["annotation"], row["subset"]), []).append(row)
    return [
        Annotation(
            *key,
            image=photograph["file"],
            masks={row["role"]: row["file"] or None for row in rest if not row["x"]},
            points={row["role"]: (float(row["x"]), float(row["y"])) for row in rest if row["x"]},
        )
        for key, (photograph, *rest) in grouped.items()
    ]
