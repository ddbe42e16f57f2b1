"""Whether a photograph is good enough to clear an eye, and if not, why."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import QUALITY
from fundusgraph.core.hashing import file_digest
from fundusgraph.data.images import Pixels
from fundusgraph.data.quality.faults import FAULTS
from fundusgraph.data.quality.measures import measure
from fundusgraph.study.ready import ready_quality

LEAST_SCORE = 0.5

Array = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Quality:
    """`score` is the probability that it is good. `fault` is empty if it passes."""

    score: float
    fault: str = ""


@dataclass(frozen=True)
class QualityCheck:
    """A network of one hidden layer on a picture's measures, for each working size."""

    weights: Mapping[str, Array]

    @classmethod
    def load(cls, folder: Path | None = None) -> Self:
        """Without a folder, the one that comes with the package."""
        folder = folder or ready_quality()
        path = folder / "weights.safetensors"
        if not path.is_file() or file_digest(path) != QUALITY.read(folder)["weights_sha256"]:
            raise FormatError(f"{path} is missing or damaged. Install fundusgraph again.")
        return cls(load_file(path))

    def judge(self, cropped: Pixels, size: int) -> Quality:
        good, *faults = self.probabilities(measure(cropped, size), size)
        return Quality(float(good), "" if good >= LEAST_SCORE else FAULTS[int(np.argmax(faults))])

    def probabilities(self, measures: Array, size: int) -> Array:
        """Of being good, and then of each of `FAULTS`, along the last axis."""
        own = {name: self.weights[f"{size}.{name}"] for name in ("w1", "b1", "w2", "b2")}
        logits = np.maximum(measures @ own["w1"] + own["b1"], 0) @ own["w2"] + own["b2"]
        return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))
