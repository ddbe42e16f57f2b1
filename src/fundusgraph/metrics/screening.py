"""A grader's output as a screening test."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fundusgraph.metrics.calibration import Floats, first_referable

Flags = NDArray[np.bool_]


class Screened(NamedTuple):
    """Each eye's calibrated probabilities, referral, true grade and predicted grade.

    `referred` is None if no referral threshold is known.
    """

    probabilities: Floats
    referred: Flags | None
    labels: NDArray[np.int64]
    grades: NDArray[np.int64]

    @property
    def referable(self) -> Flags:
        """Which eyes truly have referable disease."""
        return self.labels >= first_referable(self.probabilities.shape[1])
