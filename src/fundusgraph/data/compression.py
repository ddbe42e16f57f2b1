"""What a smaller sensor and a JPEG encoder do to a picture, as an augmentation."""

import cv2
import numpy as np

from fundusgraph.data.images import Pixels

# Of the picture's side.
_SCALES = (0.5, 1.0)
_QUALITIES = (50, 95)


def compress_at_random(picture: Pixels, chance: float, rng: np.random.Generator) -> Pixels:
    """With this chance, shrink it, save it as JPEG, and bring it back to its size."""
    # Without a draw, so that a recipe which does not ask for it keeps its random numbers.
    if not chance or rng.random() >= chance:
        return picture
    scale, quality = rng.uniform(*_SCALES), int(rng.integers(*_QUALITIES))
    small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    saved = resaved(np.asarray(small, dtype=np.uint8), quality)
    return np.asarray(cv2.resize(saved, picture.shape[1::-1]), dtype=np.uint8)


def resaved(picture: Pixels, quality: int) -> Pixels:
    """As it is read back from a JPEG file of this quality."""
    # OpenCV takes blue first, and JPEG keeps more of red's detail than of blue's.
    _, data = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.ascontiguousarray(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))[..., ::-1])
