"""Turning files into a model's input, by the same steps that prepared its training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.errors import DataError
from fundusgraph.data import likeness
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.data.findings import Detections
from fundusgraph.data.images import ImageSource, Pixels, read_photograph
from fundusgraph.data.lesion_masks import pooled
from fundusgraph.data.preparation import correct_lighting, cut_out, locate
from fundusgraph.data.quality.appearance import Traits, traits_of
from fundusgraph.data.quality.faults import LITTLE_RETINA
from fundusgraph.data.quality.measures import working_size
from fundusgraph.grading.quality import Quality, QualityCheck
from fundusgraph.grading.trained import ModelBundle
from fundusgraph.segmentation.image import load_image
from fundusgraph.segmentation.predictor import SegmenterPredictor
from fundusgraph.study.layout import Layout
from fundusgraph.study.recipe import Preparation
from fundusgraph.training.hardware import Hardware


@dataclass(frozen=True)
class View:
    """One prepared photograph, with all that a model may take beside its pixels.

    `doubt` is the reason for a review, if there is one. `found` and `mask` come from the
    segmenters, and `features` from a frozen backbone.
    """

    pixels: Pixels
    doubt: str = ""
    found: Detections | None = None
    mask: Pixels | None = None
    quality: Quality | None = None
    traits: Traits | None = None
    features: NDArray[np.float16] | None = None


class ViewReader:
    """Prepares, quality-checks and segments photographs for one model.

    It is thread-safe, but with segmenters it uses the device, which threads cannot share on MPS.
    """

    def __init__(self, model: ModelBundle, hardware: Hardware) -> None:
        self._model, self._lock = model, Lock()
        self._check = QualityCheck.load()
        # Packed segmenters name their own files, so no path is taken from the layout.
        layout = Layout(model.folder, model.folder)
        packed = model.segmenters
        self.predictor = SegmenterPredictor(layout, packed, hardware) if packed else None

    def read(self, root: Path, image: str, found: Detections | None = None) -> View:
        """Read one photograph, reusing `found` if given.

        A `DataError` names the file as `image`.
        """
        return self.read_source(root / image, image, found)

    def read_source(self, path: ImageSource, image: str, found: Detections | None = None) -> View:
        """As `read`, for a file's whole path or a picture in memory."""
        try:
            if isinstance(path, Path) and not path.is_file():
                raise DataError(f"{path} does not exist, or is not a file. Correct its name.")
            return self._segmented(self._prepared(path, image), path, found)
        except DataError as error:
            raise type(error)(str(error).replace(str(path), image)) from None
        except (OSError, MemoryError) as error:
            cause = getattr(error, "strerror", None) or "out of memory"
            raise DataError(f"{image} cannot be read ({cause}). Replace it.") from None

    def _prepared(self, path: ImageSource, name: str) -> View:
        """Prepare a photograph and, for a model of fundi, check its quality and what it shows."""
        preparation = self._model.recipe.preparation
        photograph = read_photograph(path, at_least=2 * preparation.size)
        field = locate(photograph, path, preparation.crop)
        cropped = cut_out(photograph, field, Preparation(preparation.size, preparation.crop)).pixels
        pixels = correct_lighting(cropped, preparation)
        if not self._model.fundus:
            return View(pixels)
        size = working_size(preparation.size)
        if not preparation.crop or preparation.size < 0.85 * size:
            field = field if preparation.crop else locate(photograph, path, crop=True)
            cropped = cut_out(photograph, field, Preparation(size)).pixels
        quality = self._check.judge(cropped, size)
        doubt = likeness.check_is_fundus(cropped, field.elliptical, path.name)
        if quality.fault:
            verb = "shows" if quality.fault == LITTLE_RETINA else "is"
            doubt = f"{name} {verb} {quality.fault}, so disease could be missed in it. {doubt}"
        return View(pixels, doubt.strip(), quality=quality, traits=traits_of(cropped))

    def _segmented(self, view: View, path: ImageSource, found: Detections | None) -> View:
        """Add the findings and the lesion mask that the model takes, if it takes any."""
        size = self._model.mask_size
        if not self.predictor or (found and not size):
            return replace(view, found=found)
        fundus_image = load_image(path, self._model.recipe.preparation.crop, self.predictor.size)
        with self._lock:  # The networks already use every core.
            segmented = self.predictor.find(fundus_image)
        mask = pooled(segmented.lesions.max(axis=0), size) * np.uint8(255) if size else None
        return replace(view, found=segmented.found, mask=mask)


def in_groups(views: Sequence[View | None], width: int) -> list[Sequence[View | None]]:
    """Cut an eye's views into groups of `width` slots, and drop the empty groups."""
    groups = (views[first : first + width] for first in range(0, len(views), width))
    return [group for group in groups if any(group)]


def as_eyes(eyes: Sequence[Sequence[View | None]]) -> Eyes:
    """Stack lists of views into the `Eyes` that inference takes. Each eye must have some view."""
    rows = np.full((len(eyes), max(map(len, eyes))), ABSENT)
    views: list[View] = []
    for eye, eye_views in enumerate(eyes):
        for slot, view in enumerate(eye_views):
            if view:
                rows[eye, slot] = len(views)
                views.append(view)
    findings = {row: view.found for row, view in enumerate(views) if view.found}
    masks = [view.mask for view in views if view.mask is not None]
    ids, pixels = tuple(map(str, range(len(eyes)))), np.stack([view.pixels for view in views])
    labels = np.zeros(len(eyes), np.int64)
    stacked = np.stack(masks) if masks else None
    encoded = [view.features for view in views if view.features is not None]
    features = (lambda row, _: encoded[row]) if encoded else None
    return Eyes(ids, ids, labels, rows, pixels, findings or None, stacked, features)
