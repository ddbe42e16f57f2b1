"""The geometry of the page's drawings: lesion marks, heat-map contours and the eye's map."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from fundusgraph.data.images import Pixels
from fundusgraph.data.masks import LESIONS
from fundusgraph.explanation.removal import MappedEye
from fundusgraph.models.eyegraph.mapping import quadrant_counts
from fundusgraph.models.findings import Findings

# The side of every drawing, in its own units. See templates/drawing.svg.
SIDE = 1000

_MIN_RADIUS, _MARGIN = 9, 5
_HEAT_SIDE, _HEAT_LEVELS = 250, (0.2, 0.4, 0.6, 0.8)

Drawing = dict[str, Any]


def overlay(eye: MappedEye, view: int, numbered: Sequence[int]) -> Drawing:
    """Return the marks of one view's findings.

    The lesions in the slots `numbered` get numbers.
    """
    found = eye.views.map(lambda tensor: tensor[view])
    return _drawing(found, eye.map.slot[0, view].tolist(), numbered, SIDE, np.zeros(2))


def eye_map(eye: MappedEye, numbered: Sequence[int]) -> Drawing | None:
    """Return the map of all views' lesions, oriented as the photographs; None without a disc."""
    centres = eye.map.centres[0].cpu().numpy()
    if not (placed := np.isfinite(centres[:, 0])).any():
        return None
    turn, radius = _turn(eye), 0.5 / float(eye.map.frames.diameter[0])
    low, high = centres[placed].min(axis=0) - radius, centres[placed].max(axis=0) + radius
    scale = turn * 0.96 * SIDE / (high - low).max()
    shift = SIDE / 2 - scale * (low + high) / 2
    found = eye.map.findings.map(lambda tensor: tensor[0])
    slot = eye.map.slot[0]
    seen = torch.bincount(slot[slot >= 0], minlength=len(found.lesions.type)).tolist()
    drawing = _drawing(found, range(len(seen)), numbered, scale, shift, seen)
    fields = [(*(scale * centre + shift), abs(scale) * radius) for centre in centres[placed]]
    return {**drawing, "fields": fields}


def lesion_counts(eye: MappedEye) -> dict[str, list[int]]:
    """Count lesions by type, in all and in each quadrant. Superior is up in the photographs."""
    counts = quadrant_counts(eye.map.findings.lesions)[0].cpu().numpy()
    parts = {"All": counts.sum(axis=0)}
    if eye.map.findings.fovea.found[0]:
        order = (0, 1, 2, 3) if _turn(eye) > 0 else (1, 0, 3, 2)
        parts |= {name: counts[n] for name, n in zip(("ST", "IT", "SN", "IN"), order, strict=True)}
    if counts[-1].any():
        parts["Unplaced"] = counts[-1]
    return {name: by_type.tolist() for name, by_type in parts.items()}


def contours(heat: NDArray[np.float32], picture: Pixels) -> Drawing:
    """Return an SVG path for each level that a heat map reaches.

    A colour wash would look like haze.
    """
    smooth = cv2.resize(heat, (_HEAT_SIDE, _HEAT_SIDE), interpolation=cv2.INTER_CUBIC)
    # A coarse map spills over the field's rim, where there is nothing to see.
    smooth *= cv2.resize(picture, smooth.shape).max(axis=2) > 0
    paths = []
    for level in _HEAT_LEVELS:
        above = (smooth >= level).astype(np.uint8)
        found, _ = cv2.findContours(above, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        rings = [(cv2.approxPolyDP(ring, 0.8, True) + 0.5) * SIDE / _HEAT_SIDE for ring in found]
        paths.append("".join(f"M{' '.join(f'{n:.0f}' for n in ring.flat)}z" for ring in rings))
    return {"paths": list(filter(None, paths))}


def _turn(eye: MappedEye) -> int:
    """Return -1 if the map must be turned upside down to look like the photographs, and else 1."""
    anchored = eye.map.centres[0, :, 0].isfinite()
    return -1 if eye.map.frames.axis[anchored, 0].sum() < 0 else 1


def _drawing(
    found: Findings,
    slots: Sequence[int],
    numbered: Sequence[int],
    scale: float,
    shift: NDArray[np.float64],
    seen: Sequence[int] = (),
) -> Drawing:
    """Place findings on a drawing. `seen` counts the views that show each lesion."""
    lesions, disc, fovea = found.lesions, found.disc, found.fovea
    places, centre, pit = (
        scale * item.position.cpu().numpy() + shift for item in (lesions, disc, fovea)
    )
    marks = [
        {
            "type": LESIONS[kind],
            "x": x,
            "y": y,
            "radius": max(_MIN_RADIUS, abs(scale) * math.sqrt(area / math.pi) + _MARGIN),
            "number": numbered.index(slot) + 1 if slot in numbered else None,
            "filled": bool(seen) and seen[slot] > 1,
        }
        for slot, present, kind, area, (x, y) in zip(
            slots,
            *(tensor.tolist() for tensor in (lesions.present, lesions.type, lesions.area, places)),
            strict=True,
        )
        if present and math.isfinite(x)
    ]
    return {
        "marks": marks,
        "disc": (*centre, abs(scale) * float(disc.diameter) / 2) if disc.found else None,
        "fovea": tuple(pit) if fovea.found else None,
        "fields": [],
    }
