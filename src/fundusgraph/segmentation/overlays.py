"""A photograph with its findings drawn on it."""

import cv2
import numpy as np

from fundusgraph.data.framing import unframe, unframe_point
from fundusgraph.data.images import Pixels
from fundusgraph.data.masks import CODES, LESIONS
from fundusgraph.segmentation.components import Mask
from fundusgraph.segmentation.image import FundusImage
from fundusgraph.segmentation.predictor import Segmented

Colour = tuple[int, int, int]

_LONGER_SIDE = 1400
# They must stand out on orange, and differ in lightness as well as in hue.
COLOURS = ((0, 255, 255), (60, 110, 255), (0, 200, 60), (255, 90, 255))
_WHITE = (255, 255, 255)
_LEGEND_HEIGHT = 40


def draw_overlay(fundus: FundusImage, segmented: Segmented) -> Pixels:
    """Draw the detections on the photograph, with a legend.

    Outlines lie just outside each structure, so that it can still be judged.
    """
    scale = _LONGER_SIDE / max(fundus.pixels.shape)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    size = [max(1, round(side * scale)) for side in fundus.pixels.shape[1::-1]]
    canvas = np.asarray(cv2.resize(fundus.pixels, size, interpolation=method), dtype=np.uint8)

    def outline(mask: Mask, colour: Colour, margin: int) -> None:
        placed = (unframe(mask.astype(np.float32), fundus.box, canvas.shape) > 0.25).view(np.uint8)
        grown = cv2.dilate(placed, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (margin, margin)))
        contours, _ = cv2.findContours(grown, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(canvas, contours, -1, colour, 2, cv2.LINE_AA)

    found = segmented.found
    outline(segmented.disc, _WHITE, 1)
    for mask, colour in zip(segmented.lesions, COLOURS, strict=True):
        outline(mask, colour, 7)
    if found.fovea["found"]:
        x, y = unframe_point(found.fovea["position"], fundus.box, canvas.shape)
        cv2.drawMarker(canvas, (round(x), round(y)), _WHITE, cv2.MARKER_CROSS, 36, 2)

    counts = np.bincount(found.lesions["type"], minlength=len(LESIONS))
    words = [(f"{CODES[name]} {n}", c) for name, n, c in zip(LESIONS, counts, COLOURS, strict=True)]
    for name, sign, landmark in (("disc", "O", found.disc), ("fovea", "+", found.fovea)):
        words.append((f"{sign} {name}" if landmark["found"] else f"no {name} in view", _WHITE))
    return np.vstack([canvas, _legend(words, canvas.shape[1])])


def _legend(words: list[tuple[str, Colour]], width: int) -> Pixels:
    strip = np.zeros((_LEGEND_HEIGHT, width, 3), np.uint8)
    x, font = 12, cv2.FONT_HERSHEY_SIMPLEX
    for text, colour in words:
        cv2.putText(strip, text, (x, _LEGEND_HEIGHT - 13), font, 0.7, colour, 2, cv2.LINE_AA)
        x += cv2.getTextSize(text, font, 0.7, 2)[0][0] + 28
    return strip
