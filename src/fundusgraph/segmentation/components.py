"""Post-processing: from a segmenter's probability maps to the disc, fovea and lesions."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.findings import LESION, Rows, landmark
from fundusgraph.data.framing import Plane

Mask = NDArray[np.bool_]

# The pixel constants below are for a map of this size, and are scaled to others.
REFERENCE_SIZE = 1024
_DISC_CLOSING, _DISC_OPENING, _LEAST_DISC = 15, 5, 500
# In the order of `LESIONS`: a microaneurysm can be a single pixel.
_LEAST_LESION = (1, 5, 5, 5)
# A heat map is trained to peak at 1. Views without a fovea stay near 0, and hazy ones near 0.2.
FOVEA_IN_VIEW = 0.1


def disc_mask(probabilities: Plane) -> Mask:
    """The optic disc's mask: the largest component after smoothing, or empty if there is none."""
    scale = len(probabilities) / REFERENCE_SIZE
    # At half the peak: in a hazy photograph, only the disc's middle gets above one half.
    peak = float(probabilities.max())
    mask = (probabilities > (peak / 2 if peak > 0.5 else 1)).astype(np.uint8)
    for operation, width in ((cv2.MORPH_CLOSE, _DISC_CLOSING), (cv2.MORPH_OPEN, _DISC_OPENING)):
        side = 2 * round((width * scale - 1) / 2) + 1
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(side, 1),) * 2)
        mask = np.asarray(cv2.morphologyEx(mask, operation, kernel), dtype=np.uint8)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    areas = statistics[1:, cv2.CC_STAT_AREA]
    if areas.max(initial=0) < _LEAST_DISC * scale**2:
        return np.zeros(mask.shape, bool)
    return np.asarray(labels == 1 + areas.argmax())


def disc_of(mask: Mask) -> Rows:
    """The disc's centre and diameter. Its confidence says how convex and round the mask is."""
    if not mask.any():
        return landmark()
    size, pixels = len(mask), np.argwhere(mask)[:, ::-1]
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(contours, key=cv2.contourArea)
    area = cv2.contourArea(outline)
    solidity = area / max(cv2.contourArea(cv2.convexHull(outline)), 1)
    circularity = 4 * math.pi * area / max(cv2.arcLength(outline, True), 1) ** 2
    diameter = 2 * math.sqrt(len(pixels) / math.pi) / size
    confidence = 0.6 * solidity + 0.4 * min(circularity, 1)
    return landmark((pixels.mean(axis=0) + 0.5) / size, diameter, confidence)


def fovea_of(heat: Plane, least: float = FOVEA_IN_VIEW) -> Rows:
    """Locate the fovea at the centroid of the upper half of the heat map's highest peak.

    The authors' code takes the mean under a softmax of the whole map. That drifts to the middle of
    the picture, lands between two peaks, and can never say that the fovea is not in view.
    """
    peak = float(heat.max())
    if peak <= least:
        return landmark()
    _, labels = cv2.connectedComponents((heat > peak / 2).astype(np.uint8))
    summit = labels == labels.flat[heat.argmax()]
    centre = np.average(np.argwhere(summit)[:, ::-1], axis=0, weights=heat[summit] - peak / 2)
    return landmark((centre + 0.5) / len(heat), confidence=peak)


def lesions_of(
    probabilities: Plane, threshold: float = 0.5, least_peak: float | None = None
) -> tuple[Rows, Mask]:
    """Turn probabilities (types, size, size) into a table of lesions, and their masks.

    A lesion is an 8-connected component that is large enough for its type. `least_peak` drops those
    without one confident pixel, where a higher threshold would also shrink the rest.
    """
    size = probabilities.shape[1]
    found, masks = [], np.zeros(probabilities.shape, bool)
    for kind, plane in enumerate(probabilities):
        above = plane > threshold
        count, labels = cv2.connectedComponents(above.view(np.uint8))
        # Lesions cover little of the picture, so all else looks at their pixels alone.
        places = np.flatnonzero(above)
        owners, values = labels.take(places), plane.take(places)
        areas = np.bincount(owners, minlength=count)
        kept = areas >= _LEAST_LESION[kind] * (size / REFERENCE_SIZE) ** 2
        if least_peak:
            kept &= np.bincount(owners[values > least_peak], minlength=count) > 0
        down, across = np.divmod(places, size)
        x, y, confidence = (
            np.bincount(owners, weights, count)[kept] / areas[kept]
            for weights in (across, down, values)
        )
        rows = np.zeros(kept.sum(), LESION)
        rows["type"], rows["confidence"] = kind, confidence
        rows["position"] = (np.column_stack([x, y]) + 0.5) / size
        rows["area"] = areas[kept] / size**2
        found.append(rows)
        masks[kind].put(places, kept[owners])
    return np.concatenate(found), masks
