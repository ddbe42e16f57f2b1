"""The quality check: whether a photograph is good enough to clear an eye, and if not, why."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import QUALITY, StrPath
from fundusgraph.core.hashing import file_digest
from fundusgraph.data.images import Pixels
from fundusgraph.data.quality.faults import FAULTS
from fundusgraph.data.quality.measures import measure
from fundusgraph.study.ready import ready_quality

LEAST_SCORE = 0.5

Array = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Quality:
    """A photograph's probability of being good, and its likeliest `fault` if it fails the check."""

    score: float
    fault: str = ""


@dataclass(frozen=True)
class QualityCheck:
    """A classifier of photograph quality: one hidden layer on `measure`, for each working size."""

    weights: Mapping[str, Array]

    @classmethod
    def load(cls, folder: StrPath | None = None) -> Self:
        """Load a quality check, after verifying its weights.

        Args:
            folder: The folder that holds quality.json. The default is the one in the package.

        Example:
            picture = prepare("eye.jpg", Preparation(512)).pixels
            quality = QualityCheck.load().judge(picture, 512)
        """
        folder = Path(folder or ready_quality())
        path = folder / "weights.safetensors"
        if not path.is_file() or file_digest(path) != QUALITY.read(folder)["weights_sha256"]:
            raise FormatError(f"{path} is missing or damaged. Install fundusgraph again.")
        return cls(load_file(path))

    def judge(self, cropped: Pixels, size: int) -> Quality:
        """Rate a picture that is cropped to its field, at one of the working sizes."""
        good, *faults = self.probabilities(measure(cropped, size), size)
        return Quality(float(good), "" if good >= LEAST_SCORE else FAULTS[int(np.argmax(faults))])

    def probabilities(self, measures: Array, size: int) -> Array:
        """Return the probability of being good, then of each of `FAULTS`, along the last axis."""
        layers = {name: self.weights[f"{size}.{name}"] for name in ("w1", "b1", "w2", "b2")}
        logits = np.maximum(measures @ layers["w1"] + layers["b1"], 0) @ layers["w2"] + layers["b2"]
        return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))
