"""The eyes of one run, as arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import CARD, FINDINGS, MODEL, PREDICTIONS, SPLIT
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.data.annotated import Annotated, annotated_photographs
from fundusgraph.data.cache import ABSENT, ImageCache
from fundusgraph.data.findings import NOTHING, Found, load_findings
from fundusgraph.data.images import Pixels
from fundusgraph.data.labels.grouping import knows_patients
from fundusgraph.data.lesion_masks import LesionMasks
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.splits import Split
from fundusgraph.data.train_only import split_checksum
from fundusgraph.study.layout import Layout, packed_segmenter
from fundusgraph.study.specs import RunSpec

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Eyes:
    """`rows` is (eyes, views): where each view lies in the fields that follow it, or `ABSENT`.

    `masks` is uint8 (photographs, size, size), with 255 on the lesions. `features` gives a frozen
    backbone's for a row and a copy of its picture, and then stands in for the pixels. `moves` gives
    the matrix (2, 3) that takes a point of the picture to its place in that copy.
    """

    ids: tuple[str, ...]
    patients: tuple[str, ...]
    labels: Indices
    rows: Indices
    pixels: Pixels
    findings: Mapping[int, Found] | None = None
    masks: Pixels | LesionMasks | None = None
    features: Callable[[int, int], NDArray[np.float16]] | None = None
    moves: Callable[[int, int], NDArray[np.float32]] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def learnable(self) -> Indices:
        """A model of one view has nothing to learn from an eye that lacks it."""
        return np.flatnonzero((self.rows != ABSENT).any(axis=1))

    def take(self, indices: Indices) -> Self:
        """These eyes alone, in this order."""
        ids, patients = (tuple(own[at] for at in indices) for own in (self.ids, self.patients))
        labels, rows = self.labels[indices], self.rows[indices]
        return replace(self, ids=ids, patients=patients, labels=labels, rows=rows)

    def keeping(self, wanted: NDArray[np.bool_]) -> Self:
        """With only the views that are `wanted` (eyes, views)."""
        return replace(self, rows=np.where(wanted, self.rows, ABSENT))

    def view_ranks(self, rng: np.random.Generator) -> Indices:
        """(eyes, views): each eye's views in a random order from 0, with the absent ones last."""
        draws = rng.random(self.rows.shape) + (self.rows == ABSENT)
        return draws.argsort(axis=1).argsort(axis=1)

    def gather(self, indices: Indices) -> tuple[Pixels, NDArray[np.bool_]]:
        """Images (eyes, views, size, size, 3), black where absent, and which are present."""
        rows = self.rows[indices]
        present = rows != ABSENT
        images = np.asarray(self.pixels[rows])
        images[~present] = 0
        return images, present

    def gather_features(self, indices: Indices, copies: Indices) -> NDArray[np.float16]:
        """(eyes, views, rows, columns, width), zero where absent. `copies` is shaped as `rows`."""
        assert self.features is not None
        rows, chosen = self.rows[indices], copies[indices]
        shape = self.features(int(self.rows.max()), 0).shape
        features = np.empty((*rows.shape, *shape), np.float16)
        features[rows == ABSENT] = 0
        for place in map(tuple, np.argwhere(rows != ABSENT)):
            features[place] = self.features(int(rows[place]), int(chosen[place]))
        return features

    def gather_masks(self, indices: Indices) -> Pixels:
        """(eyes, views, size, size), black where absent."""
        assert self.masks is not None
        rows = self.rows[indices]
        masks = np.asarray(self.masks[rows])
        masks[rows == ABSENT] = 0
        return masks

    def found(self, indices: Indices) -> list[Found]:
        """The findings of these eyes' views, eye by eye."""
        assert self.findings is not None
        rows = self.rows[indices].ravel().tolist()
        return [NOTHING if row == ABSENT else self.findings[row] for row in rows]


class RunData:
    """What a run reads, and whether its results are up to date: answered without torch."""

    def __init__(self, layout: Layout, run: RunSpec) -> None:
        self.layout, self.run = layout, run
        self.manifest = Manifest.load(layout.manifest(run.dataset))
        self.split = Split.load(layout.split(run.split))
        self.dataset_checksum = self.manifest.checksum(self.manifest.samples)
        checksum = split_checksum(layout, self.manifest, run.split.protocol)
        if not SPLIT.is_current(layout.split(run.split), checksum):
            raise FormatError(
                f"{layout.split(run.split)} was drawn from other data, or for other segmenters. "
                "Delete it and run the workflow, which draws it again."
            )

    def eyes(self, part: str) -> Eyes:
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
        """If not, fellow eyes can lie on both sides of the split."""
        folders = map(self.layout.manifest, self.run.dataset.origins)
        return all(knows_patients(Manifest.load(folder)) for folder in folders)

    def annotated(self) -> list[Annotated]:
        """The photographs whose lesion masks the run may learn from."""
        held = [
            eye for it in ("validation", "test") for eye in self.split.samples(self.manifest, it)
        ]
        contents = {it for eye in held for it in self.manifest.contents(eye) if it}
        return annotated_photographs(self.layout, self.run.split, contents)

    def checksum(self, part: str) -> str:
        return self.manifest.checksum(self.split.samples(self.manifest, part))

    def training_checksum(self) -> str:
        """Covers all that training reads, which leaves out the test set."""
        weights = self.run.first_weights
        parts = [self.checksum("train"), self.checksum("validation")]
        parts += self._findings_checksums("train", "validation")
        if self.run.recipe.lesion_weight:
            parts += [digest([it.contents for it in self.annotated()])]
        return digest([parts, weights and file_digest(weights)])

    def prediction_checksum(self) -> str:
        if source := self.run.model_of:
            own = [self.run.id, self.dataset_checksum, *self._findings_checksums("test")]
            return digest([RunData(self.layout, source).prediction_checksum(), *own])
        # A model of other data may have been trained on what is now its test set.
        if not self.is_trained():
            raise FormatError(
                f"{self.layout.model(self.run)} is missing, damaged or trained on other data. "
                "Run the workflow, which trains it."
            )
        model = MODEL.read(self.layout.model(self.run))
        return digest([model, self.dataset_checksum, *self._findings_checksums("test")])

    def is_trained(self) -> bool:
        folder = self.layout.model(self.run)
        return MODEL.is_current(folder, self.training_checksum()) and MODEL.read(folder)[
            "weights_sha256"
        ] == file_digest(folder / "weights.safetensors")

    def is_predicted(self) -> bool:
        return PREDICTIONS.is_current(self.layout.predictions(self.run), self.prediction_checksum())

    def is_packed(self) -> bool:
        """Whether the model's folder has its card and its segmenters."""
        if self.run.model_of:  # That is the other run's work.
            return True
        folder = self.layout.model(self.run)
        networks = self.run.findings.segmenters.networks if self.run.findings else ()
        whole = all(packed_segmenter(folder, it.task).exists() for it in networks)
        return whole and CARD.is_current(folder, self.prediction_checksum())

    def _findings_checksums(self, *parts: str) -> list[str]:
        """Of the weights and ready masks behind them. The findings round by the hardware."""
        if not self.run.findings:
            return []
        record = FINDINGS.read(self.layout.findings(self.run.findings))
        eyes = [eye for part in parts for eye in self.split.samples(self.manifest, part)]
        masks = [record["masks"].get(it) for eye in eyes for it in self.manifest.contents(eye)]
        return [digest([record["weights"], masks])]

    def _masks(self, cache: ImageCache) -> LesionMasks | None:
        if not (self.run.findings and self.run.findings.mask_size):
            return None
        return LesionMasks(self.layout.findings(self.run.findings), list(cache.index))

    def _findings(self, cache: ImageCache) -> dict[int, Found] | None:
        if not self.run.findings:
            return None
        folder = self.layout.findings(self.run.findings)
        findings = load_findings(folder)
        if not findings.keys() >= cache.index.keys():
            raise FormatError(
                f"{folder} lacks some photographs. Run the workflow, which adds them."
            )
        return {row: findings[content] for content, row in cache.index.items()}
