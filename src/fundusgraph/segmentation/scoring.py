"""Frozen segmenters on a dataset's test photographs. docs/segmentation.md defines each score."""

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
from fundusgraph.data.check.overlap import Checked
from fundusgraph.data.framing import frame_mask, frame_point, unframe
from fundusgraph.data.masks import CODES, LESIONS, read_mask
from fundusgraph.metrics.segmentation import PooledPrecisionRecall, dice
from fundusgraph.segmentation.components import disc_mask, disc_of, fovea_of, lesions_of
from fundusgraph.segmentation.examples import Example
from fundusgraph.segmentation.finder import Finder
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.segmentation.shot import Shot, take_shot
from fundusgraph.segmentation.splits import Lesson, lessons_checksum, lessons_for

Scores = dict[str, float | None]

# In the field's radii: how far from its middle a landmark lies in a view that should lack it.
_OUT_OF_VIEW = 1.25


class Exam:
    """What a dataset holds out. Each score comes with the number of photographs behind it."""

    def __init__(self, dataset: Checked, crop: bool) -> None:
        self._crop, manifest = crop, dataset.manifest
        self._lesions, self._discs, self._foveae = (
            [it for it in lessons_for(task, [dataset]) if not it.annotation.teaches]
            for task in ("lesions", "disc", "fovea")
        )
        healthy = [
            sample
            for sample in manifest.samples
            if sample.grade == 0 and sample.subset in dataset.protocol.test_on
        ]
        self._healthy = [manifest.root / it for eye in healthy for it in eye.images if it]
        lessons = [*self._lesions, *self._discs, *self._foveae]
        self.checksum = digest([lessons_checksum(lessons), manifest.checksum(healthy)])

    def take(self, finder: Finder) -> dict[str, dict[str, float]]:
        parts: list[tuple[Scores, int]] = []
        if "lesions" in finder.segmenters:
            parts.append((self._score_lesions(finder), len(self._lesions)))
            parts.append((self._score_healthy(finder), len(self._healthy)))
        if "disc" in finder.segmenters:
            parts.append((self._score_discs(finder), len(self._discs)))
        if "fovea" in finder.segmenters:
            parts.append((self._score_foveae(finder), len(self._foveae)))
        return {
            name: {"value": value, "photographs": count}
            for scores, count in parts
            for name, value in scores.items()
            if value is not None
        }

    def _score_lesions(self, finder: Finder) -> Scores:
        curves: dict[str, dict[str, PooledPrecisionRecall]] = {
            scale: {name: PooledPrecisionRecall() for name in LESIONS}
            for scale in ("aupr", "aupr_full_size")
        }
        for lesson, shot in self._sit(self._lesions, finder, "lesions"):
            files = lesson.mask_paths
            for name, plane in zip(LESIONS, finder.maps(shot, "lesions"), strict=True):
                truth = read_mask(files[name]) if name in files else np.zeros(shot.shape, bool)
                curves["aupr"][name].add(plane, frame_mask(truth, shot.box, len(plane)) > 127)
                curves["aupr_full_size"][name].add(unframe(plane, shot.box, truth.shape), truth)
        scores: Scores = {}
        for scale, own in curves.items():
            areas = {f"{scale}_{CODES[name].lower()}": curve.area for name, curve in own.items()}
            scores |= {f"{scale}_mean": mean(areas.values()), **areas}
        return scores

    def _score_healthy(self, finder: Finder) -> Scores:
        counts = []
        for shot in self._shots(self._healthy, finder, "healthy eyes"):
            maps = finder.maps(shot, "lesions")
            lesions, _ = lesions_of(maps, finder.spec.threshold, finder.spec.least_peak)
            counts.append(np.bincount(lesions["type"], minlength=len(LESIONS)).tolist())
        name = "false_lesions_per_healthy_eye"
        return {
            name: mean(map(sum, counts)),
            **{
                f"{name}_{CODES[lesion].lower()}": mean(own[kind] for own in counts)
                for kind, lesion in enumerate(LESIONS)
            },
        }

    def _score_discs(self, finder: Finder) -> Scores:
        values = defaultdict(list)
        for lesson, shot in self._sit(self._discs, finder, "discs"):
            if file := lesson.mask_paths.get("disc"):
                found, truth = finder.disc(shot), read_mask(file)
                in_place = unframe(found.astype(np.float32), shot.box, truth.shape) > 0.5
                values["disc_dice"].append(dice(in_place, truth))
                if (true := disc_of(shot.framed(file, finder.size)))["found"]:
                    invented = finder.disc(_looking_away(shot, true["position"])).any()
                    values["disc_false_alarms"].append(float(invented))
        return {name: mean(own) for name, own in values.items()}

    def _score_foveae(self, finder: Finder) -> Scores:
        # Photographs with a marked fovea seldom have a disc mask, so the unit is the mean disc.
        discs = (
            disc_of(shot.framed(lesson.mask_paths["disc"], finder.size))
            for lesson, shot in self._sit(self._discs, finder, "disc diameters")
            if "disc" in lesson.mask_paths
        )
        diameter = mean(float(disc["diameter"]) for disc in discs if disc["found"])
        values = defaultdict(list)
        for lesson, shot in self._sit(self._foveae, finder, "foveae"):
            truth = frame_point(lesson.annotation.points["fovea"], shot.box, shot.shape)
            heat = finder.maps(shot, "fovea")[0]
            if diameter:  # A fovea that is called absent still counts, at its best guess.
                error = math.dist(fovea_of(heat, least=0)["position"], truth)
                values["fovea_error_dd"].append(error / diameter)
            values["fovea_found"].append(float(fovea_of(heat)["found"]))
            invented = fovea_of(finder.maps(_looking_away(shot, truth), "fovea")[0])["found"]
            values["fovea_false_alarms"].append(float(invented))
        return {name: mean(own) for name, own in values.items()}

    def _sit(
        self, lessons: Sequence[Lesson], finder: Finder, what: str
    ) -> Iterator[tuple[Lesson, Shot]]:
        return zip(lessons, self._shots([it.path for it in lessons], finder, what), strict=True)

    def _shots(self, paths: Sequence[Path], finder: Finder, what: str) -> Iterator[Shot]:
        progress = Progress(f"Scoring {what}", len(paths))
        for shot in ordered_map(lambda path: take_shot(path, self._crop, finder.size), paths, 1):
            yield shot
            progress.advance()


def _looking_away(shot: Shot, landmark: NDArray[np.floating]) -> Shot:
    """The view of a camera that has turned until the landmark lies outside its field."""
    across = 2 * landmark[0] - 1
    move = across - math.copysign(_OUT_OF_VIEW, across)
    field = replace(shot.field, x=shot.field.x + float(move) * shot.field.radius_x)
    return replace(shot, field=field)


def validation_scores(segmenter: Segmenter, examples: Sequence[Example]) -> dict[str, float | None]:
    """`fovea_error` is a fraction of the picture's side."""
    if segmenter.spec.task == "fovea":
        found = [fovea_of(segmenter.probabilities(it.picture)[0], least=0) for it in examples]
        errors = (
            f["position"] - it.centres["fovea"] for f, it in zip(found, examples, strict=True)
        )
        return {"fovea_error": mean(float(np.linalg.norm(error)) for error in errors)}
    pairs = (
        (segmenter.probabilities(it.picture), it.masks.transpose(2, 0, 1) > 127)
        for it in examples
        if it.masks is not None
    )
    if segmenter.spec.task == "disc":
        return {"disc_dice": mean(dice(disc_mask(maps[0]), truth[0]) for maps, truth in pairs)}
    curves: dict[int, PooledPrecisionRecall] = {}
    for maps, truth in pairs:
        for kind, plane in enumerate(maps):
            curves.setdefault(kind, PooledPrecisionRecall()).add(plane, truth[kind])
    return {"aupr_mean": mean(curve.area for curve in curves.values())}


def mean(values: Iterable[float | None]) -> float | None:
    """Of those that are defined."""
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
