"""The rules by which an eye is referred, cleared or sent to review."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np

from fundusgraph.core.errors import ConfigError
from fundusgraph.metrics.calibration import (
    Calibration,
    Floats,
    decide,
    first_referable,
    referable_probability,
)

# Without validation eyes: a grade that is less likely than all the others together.
_LEAST_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Rules:
    """`threshold` is None if a model had no referable validation eye. The grade then decides."""

    threshold: float | None
    least_confidence: float
    cuts: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, calibrations: Sequence[Calibration], sensitivity: float, review_share: float
    ) -> Self:
        """Several models' are averaged.

        Each one's validation eyes are in the others' training sets, so nothing is left to
        calibrate their mean on.
        """
        if not (0 < sensitivity <= 1 and 0 <= review_share <= 1):
            raise ConfigError(
                f"The sensitivity ({sensitivity}) and the share for review ({review_share}) must "
                "be fractions, such as 0.9 and 0.1."
            )
        least = _mean(it.least_confidence(review_share) for it in calibrations)
        cuts = [it.cuts for it in calibrations]
        return cls(
            _mean(it.threshold(sensitivity) for it in calibrations),
            _LEAST_CONFIDENCE * bool(review_share) if least is None else least,
            tuple(np.mean(cuts, axis=0).tolist()) if all(cuts) else (),
        )

    def grade(self, probabilities: Floats) -> int:
        return int(decide(probabilities, self.cuts))

    def has_referable_grade(self, probabilities: Floats) -> bool:
        return self.grade(probabilities) >= first_referable(len(probabilities))

    def refers(self, probabilities: Floats) -> bool:
        if self.threshold is None:
            return self.has_referable_grade(probabilities)
        return bool(referable_probability(probabilities) >= self.threshold)

    def alarms(self, probabilities: Floats) -> bool:
        """By its grade or by the threshold."""
        return self.refers(probabilities) or self.has_referable_grade(probabilities)

    def doubts(self, whole: Floats, parts: Mapping[str, Floats]) -> Iterator[str]:
        """Why a person must look at an eye. `parts` are its photographs' own probabilities."""
        referred = self.refers(whole)
        if referred and not self.has_referable_grade(whole):
            yield "It is borderline: its risk reaches the threshold, though its grade is a low one."
        if not referred and self.has_referable_grade(whole):
            yield "It is borderline: its grade is a referable one, though its risk is too low."
        # Disease that one photograph shows can vanish among the others.
        for name in (name for name, own in parts.items() if not referred and self.alarms(own)):
            yield f"{name} is referable by itself."
        if whole.max() < self.least_confidence:
            yield "The model is unsure of the grade."


def _mean(values: Iterable[float | None]) -> float | None:
    given = list(values)
    known = [value for value in given if value is not None]
    return fmean(known) if len(known) == len(given) else None
