"""Applying a set of frozen segmenters to a photograph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from fundusgraph.core.errors import FormatError
from fundusgraph.data.findings import Detections
from fundusgraph.data.framing import Plane
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.preparation import cut_out
from fundusgraph.segmentation.components import (
    REFERENCE_SIZE,
    Mask,
    disc_mask,
    disc_of,
    fovea_of,
    lesions_of,
)
from fundusgraph.segmentation.image import FundusImage
from fundusgraph.segmentation.networks import STRUCTURES
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.study.layout import Layout
from fundusgraph.study.ready import PACKAGED, ready_segmenters
from fundusgraph.study.specs import SegmenterSet
from fundusgraph.training.folding import fold_norms
from fundusgraph.training.hardware import Hardware


@dataclass(frozen=True)
class Segmented:
    """A photograph's detections, with the masks of its `lesions` (types, size, size) and `disc`."""

    found: Detections
    lesions: Mask
    disc: Mask


class SegmenterPredictor:
    """Detects lesions, the optic disc and the fovea with a set of frozen segmenters."""

    def __init__(self, layout: Layout, spec: SegmenterSet, hardware: Hardware) -> None:
        self.spec = spec
        self.segmenters: dict[str, Segmenter] = {}
        for network in spec.networks:
            if not (path := layout.segmenter(network)).exists():
                raise FormatError(
                    f"{path} does not exist. Train the segmenters with `snakemake --cores all "
                    "segmenters --config study=...`, or name ready ones."
                )
            stored = Segmenter.load(path, network)
            folded = hardware.place(fold_norms(hardware.place(stored.network)))
            self.segmenters[network.task] = replace(stored, folded=folded)
        preparations = [segmenter.spec.recipe.preparation for segmenter in self.segmenters.values()]
        self.size = max((preparation.size for preparation in preparations), default=REFERENCE_SIZE)
        self.crop = all(preparation.crop for preparation in preparations)

    def maps(self, fundus: FundusImage, task: str) -> Plane:
        """One task's probabilities (structures, size, size), or zeros if it has no segmenter."""
        if task not in self.segmenters:
            return np.zeros((len(STRUCTURES[task]), 1, 1), np.float32)
        segmenter = self.segmenters[task]
        preparation = replace(segmenter.spec.recipe.preparation, crop=fundus.crop)
        pixels = cut_out(fundus.pixels, fundus.field, preparation).pixels
        return segmenter.segment(pixels, self.spec.half_turn and task == "lesions")

    def disc(self, fundus: FundusImage) -> Mask:
        """The disc's mask, at the largest segmenter's size so that a coarse outline is smooth."""
        probabilities = cv2.resize(self.maps(fundus, "disc")[0], (self.size, self.size))
        return disc_mask(np.asarray(probabilities, dtype=np.float32))

    def find(self, fundus: FundusImage, ready: Mapping[str, Path] | None = None) -> Segmented:
        """Detect everything. `ready` mask files stand in for the lesions, and maybe the disc."""
        if ready and "disc" in ready:
            disc = disc_mask(fundus.framed(ready["disc"], self.size).astype(np.float32))
        else:
            disc = self.disc(fundus)
        maps = self.maps(fundus, "lesions") if ready is None else fundus.lesion_maps(ready)
        lesions, masks = lesions_of(maps, self.spec.threshold, self.spec.least_peak)
        fovea = fovea_of(self.maps(fundus, "fovea")[0])
        return Segmented(Detections(disc_of(disc), fovea, lesions), masks, disc)

    def masks(self, segmented: Segmented) -> dict[str, Mask]:
        """The masks of the structures for which the set has a segmenter, by name."""
        lesions = zip(LESIONS, segmented.lesions, strict=True)
        masks = dict(lesions) if "lesions" in self.segmenters else {}
        return masks | ({"disc": segmented.disc} if "disc" in self.segmenters else {})


def ready_predictor(hardware: Hardware) -> SegmenterPredictor:
    """Load the segmenters that come with the package."""
    return SegmenterPredictor(Layout(PACKAGED, PACKAGED), ready_segmenters(), hardware)
