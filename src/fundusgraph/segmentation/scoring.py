"""Scoring segmenters on validation and test images. docs/segmentation.md defines the scores."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.hashing import digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.check.overlap import CheckedDataset
from fundusgraph.data.framing import frame_mask, frame_point, unframe
from fundusgraph.data.masks import CODES, LESIONS, read_mask
from fundusgraph.metrics.segmentation import PooledPrecisionRecall, dice
from fundusgraph.segmentation.components import disc_mask, disc_of, fovea_of, lesions_of
from fundusgraph.segmentation.examples import Example
from fundusgraph.segmentation.image import FundusImage, load_image
from fundusgraph.segmentation.predictor import SegmenterPredictor
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.segmentation.splits import AnnotatedImage, annotated_images, annotations_checksum

Scores = dict[str, float | None]

# In the field's radii: how far from its middle a landmark lies in a view that should lack it.
_OUT_OF_VIEW = 1.25


class SegmentationTestSet:
    """A dataset's annotated test images, and its healthy test eyes for counting false lesions."""

    def __init__(self, dataset: CheckedDataset, crop: bool) -> None:
        self._crop, manifest = crop, dataset.manifest
        self._lesions, self._discs, self._foveae = (
            [
                image
                for image in annotated_images(task, [dataset])
                if not image.annotation.is_training
            ]
            for task in ("lesions", "disc", "fovea")
        )
        healthy = [
            sample
            for sample in manifest.samples
            if sample.grade == 0 and sample.subset in dataset.protocol.test_on
        ]
        self._healthy = [manifest.root / image for eye in healthy for image in eye.images if image]
        images = [*self._lesions, *self._discs, *self._foveae]
        self.checksum = digest([annotations_checksum(images), manifest.checksum(healthy)])

    def score(self, predictor: SegmenterPredictor) -> dict[str, dict[str, float]]:
        """Score a set of segmenters. Each score has its `value` and its number of `photographs`."""
        parts: list[tuple[Scores, int]] = []
        if "lesions" in predictor.segmenters:
            parts.append((self._score_lesions(predictor), len(self._lesions)))
            parts.append((self._score_healthy(predictor), len(self._healthy)))
        if "disc" in predictor.segmenters:
            parts.append((self._score_discs(predictor), len(self._discs)))
        if "fovea" in predictor.segmenters:
            parts.append((self._score_foveae(predictor), len(self._foveae)))
        return {
            name: {"value": value, "photographs": count}
            for scores, count in parts
            for name, value in scores.items()
            if value is not None
        }

    def _score_lesions(self, predictor: SegmenterPredictor) -> Scores:
        curves: dict[str, dict[str, PooledPrecisionRecall]] = {
            scale: {name: PooledPrecisionRecall() for name in LESIONS}
            for scale in ("aupr", "aupr_full_size")
        }
        for image, fundus in self._decode_annotated(self._lesions, predictor, "lesions"):
            files = image.mask_paths
            for name, plane in zip(LESIONS, predictor.maps(fundus, "lesions"), strict=True):
                truth = read_mask(files[name]) if name in files else np.zeros(fundus.shape, bool)
                curves["aupr"][name].add(plane, frame_mask(truth, fundus.box, len(plane)) > 127)
                curves["aupr_full_size"][name].add(unframe(plane, fundus.box, truth.shape), truth)
        scores: Scores = {}
        for scale, by_lesion in curves.items():
            areas = {
                f"{scale}_{CODES[name].lower()}": curve.area for name, curve in by_lesion.items()
            }
            scores |= {f"{scale}_mean": mean(areas.values()), **areas}
        return scores

    def _score_healthy(self, predictor: SegmenterPredictor) -> Scores:
        counts = []
        for fundus in self._decode(self._healthy, predictor, "healthy eyes"):
            maps = predictor.maps(fundus, "lesions")
            lesions, _ = lesions_of(maps, predictor.spec.threshold, predictor.spec.least_peak)
            counts.append(np.bincount(lesions["type"], minlength=len(LESIONS)).tolist())
        name = "false_lesions_per_healthy_eye"
        return {
            name: mean(map(sum, counts)),
            **{
                f"{name}_{CODES[lesion].lower()}": mean(by_type[kind] for by_type in counts)
                for kind, lesion in enumerate(LESIONS)
            },
        }

    def _score_discs(self, predictor: SegmenterPredictor) -> Scores:
        values = defaultdict(list)
        for image, fundus in self._decode_annotated(self._discs, predictor, "discs"):
            if file := image.mask_paths.get("disc"):
                found, truth = predictor.disc(fundus), read_mask(file)
                in_place = unframe(found.astype(np.float32), fundus.box, truth.shape) > 0.5
                values["disc_dice"].append(dice(in_place, truth))
                if (true := disc_of(fundus.framed(file, predictor.size)))["found"]:
                    invented = predictor.disc(_looking_away(fundus, true["position"])).any()
                    values["disc_false_alarms"].append(float(invented))
        return {name: mean(measured) for name, measured in values.items()}

    def _score_foveae(self, predictor: SegmenterPredictor) -> Scores:
        # Photographs with a marked fovea seldom have a disc mask, so the unit is the mean disc.
        discs = (
            disc_of(fundus.framed(image.mask_paths["disc"], predictor.size))
            for image, fundus in self._decode_annotated(self._discs, predictor, "disc diameters")
            if "disc" in image.mask_paths
        )
        diameter = mean(float(disc["diameter"]) for disc in discs if disc["found"])
        values = defaultdict(list)
        for image, fundus in self._decode_annotated(self._foveae, predictor, "foveae"):
            truth = frame_point(image.annotation.points["fovea"], fundus.box, fundus.shape)
            heat = predictor.maps(fundus, "fovea")[0]
            if diameter:  # A fovea that is called absent still counts, at its best guess.
                error = math.dist(fovea_of(heat, least=0)["position"], truth)
                values["fovea_error_dd"].append(error / diameter)
            values["fovea_found"].append(float(fovea_of(heat)["found"]))
            invented = fovea_of(predictor.maps(_looking_away(fundus, truth), "fovea")[0])["found"]
            values["fovea_false_alarms"].append(float(invented))
        return {name: mean(measured) for name, measured in values.items()}

    def _decode_annotated(
        self, images: Sequence[AnnotatedImage], predictor: SegmenterPredictor, what: str
    ) -> Iterator[tuple[AnnotatedImage, FundusImage]]:
        return zip(
            images, self._decode([image.path for image in images], predictor, what), strict=True
        )

    def _decode(
        self, paths: Sequence[Path], predictor: SegmenterPredictor, what: str
    ) -> Iterator[FundusImage]:
        progress = Progress(f"Scoring {what}", len(paths))
        for fundus in ordered_map(
            lambda path: load_image(path, self._crop, predictor.size), paths, 1
        ):
            yield fundus
            progress.advance()


def _looking_away(fundus: FundusImage, landmark: NDArray[np.floating]) -> FundusImage:
    """The photograph with its field shifted so far that the landmark is out of view."""
    across = 2 * landmark[0] - 1
    move = across - math.copysign(_OUT_OF_VIEW, across)
    field = replace(fundus.field, x=fundus.field.x + float(move) * fundus.field.radius_x)
    return replace(fundus, field=field)


def validation_scores(segmenter: Segmenter, examples: Sequence[Example]) -> dict[str, float | None]:
    """A segmenter's score after an epoch. `fovea_error` is a fraction of the picture's side."""
    if segmenter.spec.task == "fovea":
        found = [
            fovea_of(segmenter.probabilities(example.picture)[0], least=0) for example in examples
        ]
        errors = (
            fovea["position"] - example.centres["fovea"]
            for fovea, example in zip(found, examples, strict=True)
        )
        return {"fovea_error": mean(float(np.linalg.norm(error)) for error in errors)}
    pairs = (
        (segmenter.probabilities(example.picture), example.masks.transpose(2, 0, 1) > 127)
        for example in examples
        if example.masks is not None
    )
    if segmenter.spec.task == "disc":
        return {"disc_dice": mean(dice(disc_mask(maps[0]), truth[0]) for maps, truth in pairs)}
    curves: dict[int, PooledPrecisionRecall] = {}
    for maps, truth in pairs:
        for kind, plane in enumerate(maps):
            curves.setdefault(kind, PooledPrecisionRecall()).add(plane, truth[kind])
    return {"aupr_mean": mean(curve.area for curve in curves.values())}


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are not None, or None if there are none."""
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
