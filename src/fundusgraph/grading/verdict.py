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
_MIN_CONFIDENCE = 0.5


@dataclass(frozen=True)
class DecisionRules:
    """The thresholds that turn an eye's probabilities into a grade, a referral and a review.

    `threshold` is the risk from which an eye is referred. It is None if a model had no referable
    validation eye, and the grade then decides. An eye whose likeliest grade has less than
    `least_confidence` goes to review. `cuts` are the cut points of a model that grades by them.
    """

    threshold: float | None
    least_confidence: float
    cuts: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, calibrations: Sequence[Calibration], sensitivity: float, review_share: float
    ) -> Self:
        """Derive the rules from the models' calibrations, averaging those of several models.

        Each model's validation eyes are in the others' training sets, so no eyes are left on which
        to calibrate the ensemble itself.
        """
        if not (0 < sensitivity <= 1 and 0 <= review_share <= 1):
            raise ConfigError(
                f"The sensitivity ({sensitivity}) and the share for review ({review_share}) must "
                "be fractions, such as 0.9 and 0.1."
            )
        least = _mean(calibration.least_confidence(review_share) for calibration in calibrations)
        cuts = [calibration.cuts for calibration in calibrations]
        return cls(
            _mean(calibration.threshold(sensitivity) for calibration in calibrations),
            _MIN_CONFIDENCE * bool(review_share) if least is None else least,
            tuple(np.mean(cuts, axis=0).tolist()) if all(cuts) else (),
        )

    def grade(self, probabilities: Floats) -> int:
        """Return the grade for one eye's probabilities."""
        return int(decide(probabilities, self.cuts))

    def has_referable_grade(self, probabilities: Floats) -> bool:
        """Tell whether the grade is a referable one."""
        return self.grade(probabilities) >= first_referable(len(probabilities))

    def refers(self, probabilities: Floats) -> bool:
        """Tell whether the eye is referred: by the threshold if there is one, else by its grade."""
        if self.threshold is None:
            return self.has_referable_grade(probabilities)
        return bool(referable_probability(probabilities) >= self.threshold)

    def alarms(self, probabilities: Floats) -> bool:
        """Tell whether either the grade or the threshold would refer the eye."""
        return self.refers(probabilities) or self.has_referable_grade(probabilities)

    def doubts(self, whole: Floats, parts: Mapping[str, Floats]) -> Iterator[str]:
        """Yield each reason to review an eye. `parts` has each photograph's probabilities alone."""
        referred = self.refers(whole)
        if referred and not self.has_referable_grade(whole):
            yield "It is borderline: its risk reaches the threshold, though its grade is a low one."
        if not referred and self.has_referable_grade(whole):
            yield "It is borderline: its grade is a referable one, though its risk is too low."
        # Disease that one photograph shows can vanish among the others.
        for name in (name for name, alone in parts.items() if not referred and self.alarms(alone)):
            yield f"{name} is referable by itself."
        if whole.max() < self.least_confidence:
            yield "The model is unsure of the grade."


def _mean(values: Iterable[float | None]) -> float | None:
    """Average the values, or return None if any is None."""
    given = list(values)
    known = [value for value in given if value is not None]
    return fmean(known) if len(known) == len(given) else None
