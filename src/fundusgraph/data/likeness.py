"""Whether a picture looks like a colour photograph of a fundus at all.

This catches a wrong file, and is no measure of quality. The usual limits leave a margin around the
training photographs of DeepDRiD and IDRiD. Atrophy, a cataract or poor light can take a real eye
past them, so a picture with a camera's round field is refused only far beyond.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.errors import DataError
from fundusgraph.data.images import Pixels

SIZE = 64

_MIN_LIT = 0.25
# The share of pixels that are redder than they are blue. Without a rim, more is asked.
_MIN_WARM, _MIN_WARM_WITHOUT_RIM = 0.25, 0.8
_GREEN_SHARES = (0.1, 0.44)
_MAX_HUE_SPREAD = 0.2
# The mean local contrast: at this size a retina is smooth, and most other things are not.
_MAX_ROUGH, _MAX_ROUGH_WITHOUT_RIM = 0.07, 0.045
_LITTLE_DETAIL = 0.004
_BLACK = 2
# What no disease and no poor exposure makes of a retina.
_MAX_BLUE_TO_RED, _MAX_GREEN_SHARE, _MAX_ROUGH_IN_DISEASE = 1.7, 0.55, 0.25
_MIN_COLOURED = 0.1

_DARK = "most of it is dark"
_COLOURS = "it has not the colours of a retina"
_TEXTURE = "it has not the texture of a retina"


class NotFundusError(DataError):
    """A file decodes, and shows something other than a fundus."""


def check_is_fundus(cropped: Pixels, has_rim: bool, name: str) -> str:
    """Raise `NotFundusError` if a cropped picture cannot be a fundus photograph.

    Otherwise return the reason why a person should review it, or an empty string if there is none.
    """

    def refusal(why: str) -> NotFundusError:
        return NotFundusError(f"{name} does not look like a fundus photograph: {why}. Replace it.")

    small = np.asarray(cv2.resize(cropped, (SIZE, SIZE), interpolation=cv2.INTER_AREA), np.float32)
    brightest = small.max(axis=2)
    lit = _inner(brightest > max(6, 0.2 * np.sort(brightest, axis=None)[int(0.9 * SIZE**2)]))
    if oddity := _unusual_trait(small, lit, has_rim):
        # Beside bright atrophy or a glare, dark retina does not count as lit.
        field = _inner(brightest > _BLACK)
        fault = _impossible_trait(small, field) if has_rim else _unusual_trait(small, field, False)
        if fault:
            raise refusal(fault)
        if oddity == _DARK:
            return f"{name} is dark over most of its field."
        unusual = "colours" if oddity == _COLOURS else "texture"
        return f"{name} is unlike most retinas in its {unusual}. It may be hazy, or not a fundus."

    roughness = _roughness(small, lit)
    if np.ptp(small[lit][:, :2].sum(axis=1)) <= 4 or (roughness < _LITTLE_DETAIL and not has_rim):
        raise refusal("it shows no detail")
    if roughness < _LITTLE_DETAIL:
        return f"{name} shows little detail, as if it were hazy or overexposed."
    return "" if has_rim else f"{name} has no round field, so it may be cropped, or not a fundus."


def _unusual_trait(small: NDArray[np.float32], inside: NDArray[np.bool_], has_rim: bool) -> str:
    """Say how a picture lies outside the limits of ordinary photographs, or return ""."""
    if inside.mean() < _MIN_LIT:
        return _DARK
    r, g, b = small[inside].T
    warm = ((r > 1.1 * b) & (r > 0.85 * g)).mean()
    if (
        warm < (_MIN_WARM if has_rim else _MIN_WARM_WITHOUT_RIM)
        or not _GREEN_SHARES[0] < np.median(g / (r + g + b)) < _GREEN_SHARES[1]
        or np.std(r / (r + g + b)) > _MAX_HUE_SPREAD
    ):
        return _COLOURS
    too_rough = _roughness(small, inside) > (_MAX_ROUGH if has_rim else _MAX_ROUGH_WITHOUT_RIM)
    return _TEXTURE if too_rough else ""


def _impossible_trait(small: NDArray[np.float32], inside: NDArray[np.bool_]) -> str:
    """Say why a round field cannot be even a poor colour photograph of a retina, or return ""."""
    if not inside.any():
        return _DARK
    r, g, b = small[inside].T
    if (
        (np.ptp(small[inside], axis=1) > 1).mean() < _MIN_COLOURED
        or np.median(b - _MAX_BLUE_TO_RED * r) > 0
        or np.median(g / (r + g + b)) > _MAX_GREEN_SHARE
        or (not g.any() and np.median(r) > 100)  # A red mask.
    ):
        return _COLOURS
    return _TEXTURE if _roughness(small, inside) > _MAX_ROUGH_IN_DISEASE else ""


def _inner(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Erode a mask by two pixels, to leave out the rim."""
    return cv2.erode(mask.astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,)) > 0


def _roughness(small: NDArray[np.float32], inside: NDArray[np.bool_]) -> float:
    """Return the mean local contrast inside the mask, on a logarithmic scale."""
    level = np.log((small[..., 0] + small[..., 1]) / 2 + 8)
    return float(np.abs(level - cv2.medianBlur(level, 5))[inside].mean())
