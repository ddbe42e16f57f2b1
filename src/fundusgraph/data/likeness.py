"""Whether a picture looks like a colour photograph of a fundus at all.

This catches a wrong file, and is no measure of quality. The limits leave a margin around the
training photographs of DeepDRiD and IDRiD, of which some are very dark, hazy or overexposed.
"""

import cv2
import numpy as np

from fundusgraph.core.errors import DataError
from fundusgraph.data.images import Pixels

SIZE = 64

_LEAST_LIT = 0.25
# The share of pixels that are redder than they are blue. Without a rim, more is asked.
_LEAST_WARM, _LEAST_WARM_WITHOUT_RIM = 0.25, 0.8
_GREEN_SHARES = (0.1, 0.44)
_MOST_HUE_SPREAD = 0.2
# The mean local contrast: at this size a retina is smooth, and most other things are not.
_MOST_ROUGH, _MOST_ROUGH_WITHOUT_RIM = 0.07, 0.045
_LITTLE_DETAIL = 0.004


class NotFundusError(DataError):
    """The file decodes, and shows something else."""


def doubt_about(cropped: Pixels, has_rim: bool, name: str) -> str:
    """Why a person should look at a picture that is cropped to its field; empty if no need.

    One that cannot be a fundus is an error.
    """

    def refusal(why: str) -> NotFundusError:
        return NotFundusError(f"{name} does not look like a fundus photograph: {why}. Replace it.")

    small = cv2.resize(cropped, (SIZE, SIZE), interpolation=cv2.INTER_AREA).astype(np.float32)
    red, green, blue = cv2.split(small)
    brightest = np.maximum.reduce([red, green, blue])
    lit = brightest > max(6, 0.2 * np.sort(brightest, axis=None)[int(0.9 * SIZE**2)])
    inner = cv2.erode(lit.astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,)) > 0
    if inner.mean() < _LEAST_LIT:
        raise refusal("most of it is dark")

    r, g, b = red[inner], green[inner], blue[inner]
    warm = ((r > 1.1 * b) & (r > 0.85 * g)).mean()
    if (
        warm < (_LEAST_WARM if has_rim else _LEAST_WARM_WITHOUT_RIM)
        or not _GREEN_SHARES[0] < np.median(g / (r + g + b)) < _GREEN_SHARES[1]
        or np.std(r / (r + g + b)) > _MOST_HUE_SPREAD
    ):
        raise refusal("it has not the colours of a retina")

    level = np.log((red + green) / 2 + 8)
    roughness = np.abs(level - cv2.medianBlur(level, 5))[inner].mean()
    if roughness > (_MOST_ROUGH if has_rim else _MOST_ROUGH_WITHOUT_RIM):
        raise refusal("it has not the texture of a retina")
    if np.ptp(r + g) <= 4 or (roughness < _LITTLE_DETAIL and not has_rim):
        raise refusal("it shows no detail")
    if roughness < _LITTLE_DETAIL:
        return f"{name} shows little detail, as if it were hazy or overexposed."
    return "" if has_rim else f"{name} has no round field, so it may be cropped, or not a fundus."
