"""The data of one run: its eyes as arrays, and the checksums of all that it reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import FINDINGS, SPLIT
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.data.annotated import AnnotatedPhotograph, annotated_photographs
from fundusgraph.data.cache import ABSENT, ImageCache
from fundusgraph.data.findings import NOTHING, Detections, load_findings
from fundusgraph.data.images import Pixels
from fundusgraph.data.labels.grouping import knows_patients
from fundusgraph.data.lesion_masks import LesionMasks
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.splits import Split
from fundusgraph.data.train_only import split_checksum
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import RunSpec

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Eyes:
    """A set of eyes, with their labels and the arrays that hold their photographs.

    Attributes:
        rows: (eyes, views). The index of each view in the fields below, or `ABSENT`.
        pixels: uint8 (photographs, size, size, 3).
        findings: Each photograph's disc, fovea and lesions.
        masks: uint8 (photographs, size, size), with 255 on the lesions.
        features: Gives a frozen backbone's features for a row and an augmented copy of its
            photograph. They then stand in for the pixels.
        moves: Gives the matrix (2, 3) that maps a point of the photograph into that copy.
    """

    ids: tuple[str, ...]
    patients: tuple[str, ...]
    labels: Indices
    rows: Indices
    pixels: Pixels
    findings: Mapping[int, Detections] | None = None
    masks: Pixels | LesionMasks | None = None
    features: Callable[[int, int], NDArray[np.float16]] | None = None
    moves: Callable[[int, int], NDArray[np.float32]] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def trainable(self) -> Indices:
        """The indices of the eyes that have at least one of the views that the model takes."""
        return np.flatnonzero((self.rows != ABSENT).any(axis=1))

    def take(self, indices: Indices) -> Self:
        """Return only these eyes, in this order."""
        ids, patients = (tuple(names[i] for i in indices) for names in (self.ids, self.patients))
        labels, rows = self.labels[indices], self.rows[indices]
        return replace(self, ids=ids, patients=patients, labels=labels, rows=rows)

    def with_views(self, wanted: NDArray[np.bool_]) -> Self:
        """Return the same eyes, with the views that are not `wanted` (eyes, views) absent."""
        return replace(self, rows=np.where(wanted, self.rows, ABSENT))

    def view_ranks(self, rng: np.random.Generator) -> Indices:
        """Rank each eye's views at random from 0, with absent ones last. Shape (eyes, views)."""
        draws = rng.random(self.rows.shape) + (self.rows == ABSENT)
        return draws.argsort(axis=1).argsort(axis=1)

    def gather(self, indices: Indices) -> tuple[Pixels, NDArray[np.bool_]]:
        """Return images (eyes, views, size, size, 3), black where absent, and a presence mask."""
        rows = self.rows[indices]
        present = rows != ABSENT
        images = np.asarray(self.pixels[rows])
        images[~present] = 0
        return images, present

    def gather_features(self, indices: Indices, copies: Indices) -> NDArray[np.float16]:
        """Return cached features (eyes, views, rows, columns, width), zero where absent.

        `copies` is shaped as `rows`, and picks each photograph's augmented copy.
        """
        assert self.features is not None
        rows, chosen = self.rows[indices], copies[indices]
        shape = self.features(int(self.rows.max()), 0).shape
        features = np.empty((*rows.shape, *shape), np.float16)
        features[rows == ABSENT] = 0
        for place in map(tuple, np.argwhere(rows != ABSENT)):
            features[place] = self.features(int(rows[place]), int(chosen[place]))
        return features

    def gather_masks(self, indices: Indices) -> Pixels:
        """Return lesion masks (eyes, views, size, size), black where absent."""
        assert self.masks is not None
        rows = self.rows[indices]
        masks = np.asarray(self.masks[rows])
        masks[rows == ABSENT] = 0
        return masks

    def gather_findings(self, indices: Indices) -> list[Detections]:
        """Return the findings of these eyes' views, eye by eye."""
        assert self.findings is not None
        rows = self.rows[indices].ravel().tolist()
        return [NOTHING if row == ABSENT else self.findings[row] for row in rows]


class RunData:
    """A run's manifest, split and cached photographs, with their checksums."""

    def __init__(self, layout: Layout, run: RunSpec) -> None:
        self.layout, self.run = layout, run
        self.manifest = Manifest.load(layout.manifest(run.dataset))
        self.split = Split.load(layout.split(run.split))
        self.dataset_checksum = self.manifest.checksum(self.manifest.samples)
        checksum = split_checksum(self.manifest, run.split.protocol)
        if not SPLIT.is_current(layout.split(run.split), checksum):
            raise FormatError(
                f"{layout.split(run.split)} was drawn from other data, or for other segmenters. "
                "Delete it and run the workflow, which draws it again."
            )

    def eyes(self, part: str) -> Eyes:
        """Load the eyes of one part of the split: train, validation or test."""
        cache = ImageCache(self.layout.cache(self.run.cache))
        samples = self.split.samples(self.manifest, part)
        return Eyes(
            ids=tuple(sample.id for sample in samples),
            patients=tuple(sample.patient for sample in samples),
            labels=np.array([sample.grade for sample in samples], dtype=np.int64),
            rows=cache.rows(self.manifest, samples)[:, self.run.views],
            pixels=cache.pixels,
            findings=self._findings(cache),
            masks=self._masks(cache),
        )

    @property
    def knows_patients(self) -> bool:
        """Whether the data names patients. If not, a split may part a patient's two eyes."""
        folders = map(self.layout.manifest, self.run.dataset.origins)
        return all(knows_patients(Manifest.load(folder)) for folder in folders)

    def annotated(self) -> list[AnnotatedPhotograph]:
        """The photographs whose lesion masks the run may learn from."""
        held_out = self._samples("validation", "test")
        contents = {sha for eye in held_out for sha in self.manifest.contents(eye) if sha}
        return annotated_photographs(self.layout, self.run.split, contents)

    def checksum(self, part: str) -> str:
        """The checksum of one part's photographs and labels."""
        return self.manifest.checksum(self.split.samples(self.manifest, part))

    def training_checksum(self) -> str:
        """The checksum of all that training reads, which leaves out the test set."""
        weights = self.run.first_weights
        parts = [self.checksum("train"), self.checksum("validation")]
        parts += self.findings_checksums("train", "validation")
        if self.run.recipe.lesion_weight:
            parts += [digest([photograph.contents for photograph in self.annotated()])]
        return digest([parts, weights and file_digest(weights)])

    def _samples(self, *parts: str) -> list[Sample]:
        return [eye for part in parts for eye in self.split.samples(self.manifest, part)]

    def findings_checksums(self, *parts: str) -> list[str]:
        """The checksum of the weights and ready masks behind these parts' findings.

        The findings themselves are not hashed, because their rounding depends on the hardware.
        """
        if not self.run.findings:
            return []
        record = FINDINGS.read(self.layout.findings(self.run.findings))
        eyes = self._samples(*parts)
        masks = [record["masks"].get(sha) for eye in eyes for sha in self.manifest.contents(eye)]
        return [digest([record["weights"], masks])]

    def _masks(self, cache: ImageCache) -> LesionMasks | None:
        if not (self.run.findings and self.run.findings.mask_size):
            return None
        return LesionMasks(self.layout.findings(self.run.findings), list(cache.index))

    def _findings(self, cache: ImageCache) -> dict[int, Detections] | None:
        if not self.run.findings:
            return None
        folder = self.layout.findings(self.run.findings)
        findings = load_findings(folder)
        if not findings.keys() >= cache.index.keys():
            raise FormatError(
                f"{folder} lacks some photographs. Run the workflow, which adds them."
            )
        return {row: findings[content] for content, row in cache.index.items()}
