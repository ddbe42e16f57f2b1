"""An augmentation that imitates a smaller sensor and JPEG compression."""

import cv2
import numpy as np

from fundusgraph.data.images import Pixels

# Fractions of the picture's side.
_SCALES = (0.5, 1.0)
_QUALITIES = (50, 95)


def compress_at_random(picture: Pixels, chance: float, rng: np.random.Generator) -> Pixels:
    """With probability `chance`, shrink a picture, compress it as JPEG and restore its size."""
    # A chance of 0 draws nothing, so a recipe without this augmentation keeps its random numbers.
    if not chance or rng.random() >= chance:
        return picture
    scale, quality = rng.uniform(*_SCALES), int(rng.integers(*_QUALITIES))
    small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    saved = jpeg_round_trip(np.asarray(small, dtype=np.uint8), quality)
    return np.asarray(cv2.resize(saved, picture.shape[1::-1]), dtype=np.uint8)


def jpeg_round_trip(picture: Pixels, quality: int) -> Pixels:
    """Encode a picture as JPEG at this quality, and decode it again."""
    # OpenCV takes blue first, and JPEG keeps more of red's detail than of blue's.
    _, data = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.ascontiguousarray(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))[..., ::-1])
