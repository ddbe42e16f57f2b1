"""Calibration on validation eyes: a temperature, a referral threshold and cut points."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

SENSITIVITY = 0.9
REVIEW_SHARE = 0.1

_TEMPERATURES = (0.05, 20.0)
# float32 rounds a smaller probability to 0, which has no logarithm.
_TINY = float(np.finfo(np.float32).tiny)

Floats = NDArray[np.float64]


def first_referable(grades: int) -> int:
    """The lowest referable grade: moderate disease, or on a scale of two grades the second."""
    return min(2, grades - 1)


def referable_probability(probabilities: Floats) -> Floats:
    """The probability of referable disease, from (..., grades)."""
    return probabilities[..., first_referable(probabilities.shape[-1]) :].sum(axis=-1)


def expected_grade(probabilities: Floats) -> Floats:
    """The mean of the grades, weighted by their probabilities."""
    return probabilities @ np.arange(probabilities.shape[-1])


def decide(probabilities: Floats, cuts: Sequence[float] = ()) -> NDArray[np.int64]:
    """Turn probabilities into grades.

    Without `cuts`, this is the most probable grade. With them, it is the number of cut points that
    the expected grade reaches.
    """
    if not len(cuts):
        return probabilities.argmax(axis=-1)
    return np.searchsorted(cuts, expected_grade(probabilities), side="right")


@dataclass(frozen=True)
class Calibration:
    """A model's temperature, and the validation probabilities from which its thresholds follow.

    The default instance changes no probability and knows no threshold.

    Attributes:
        temperature: The divisor of the logits.
        referable: The referable eyes' calibrated probabilities of referable disease, sorted.
        others: The same for the other eyes.
        confidences: Each eye's highest calibrated probability, sorted.
        cuts: The expected grade at which each grade above 0 begins, if cut points decide.
        offsets: What is added to each grade's logit after the division, if anything.
    """

    temperature: float = 1.0
    referable: tuple[float, ...] = ()
    others: tuple[float, ...] = ()
    confidences: tuple[float, ...] = ()
    cuts: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()

    @classmethod
    def fit(
        cls,
        labels: NDArray[np.int64],
        probabilities: NDArray[np.floating],
        decision: str = "most_probable",
        with_offsets: bool = False,
    ) -> Self:
        """Fit to the validation eyes. `decision` is `most_probable`, `rounded` or `cut_points`.

        `with_offsets` suits eyes from another source than the training data, on which a model may
        be too fond of some grades. A temperature alone cannot mend that.
        """
        halfway = tuple(grade - 0.5 for grade in range(1, probabilities.shape[1]))
        cuts = halfway if decision == "rounded" else ()
        if not len(labels):
            return cls(cuts=cuts)
        if with_offsets:
            temperature, offsets = _fit_temperature_and_offsets(labels, probabilities)
        else:
            temperature, offsets = _fit_temperature(labels, probabilities), ()
        calibrated = cls(temperature, offsets=offsets).apply(probabilities)
        risk = referable_probability(calibrated)
        ill = labels >= first_referable(calibrated.shape[1])
        parts = risk[ill], risk[~ill], calibrated.max(axis=1)
        referable, others, confidences = (tuple(np.sort(part).tolist()) for part in parts)
        if decision == "cut_points":
            cuts = _fit_cuts(labels, calibrated)
        return cls(temperature, referable, others, confidences, cuts, offsets)

    def apply(self, probabilities: NDArray[np.floating]) -> Floats:
        """Apply temperature scaling (Guo et al., 2017), and then any offsets."""
        return np.exp(_log_scaled(probabilities, self.temperature, self.offsets))

    def as_json(self) -> dict[str, Any]:
        """The calibration as a model's card stores it, which is without empty offsets."""
        return {name: value for name, value in asdict(self).items() if value or name != "offsets"}

    def threshold(self, sensitivity: float = SENSITIVITY) -> float | None:
        """The least probability of referable disease at which an eye is referred.

        A new referable eye is as likely to fall into any of the n + 1 gaps between the n known
        ones. So the k-th lowest misses k / (n + 1) of new eyes, though only (k - 1) / n of these.
        """
        if not self.referable:
            return None
        rank = math.floor(round((1 - sensitivity) * (len(self.referable) + 1), 9))
        return self.referable[min(max(rank, 1), len(self.referable)) - 1]

    def least_confidence(self, share: float = REVIEW_SHARE) -> float | None:
        """The confidence threshold that sends this share of the validation eyes to review."""
        if not self.confidences:
            return None
        count = math.floor(round(share * len(self.confidences), 9))
        return (0.0, *self.confidences[1:], math.inf)[count]


def _fit_cuts(labels: NDArray[np.int64], probabilities: Floats) -> tuple[float, ...]:
    """Fit cut points at which each grade is predicted as often as it occurs.

    Searching for the best kappa would overfit the few eyes beside each cut. Beyond the grades that
    the eyes have, a cut lies halfway between two grades, or past every eye.
    """
    expected = np.sort(expected_grade(probabilities))
    cuts = []
    for grade in range(1, probabilities.shape[1]):
        below = int((labels < grade).sum())
        if below == 0:
            cuts.append(min(grade - 0.5, expected[0] - 1e-3))
        elif below == len(labels):
            cuts.append(max(grade - 0.5, expected[-1] + 1e-3))
        else:
            cuts.append(expected[below - 1 : below + 1].mean())
    # Further digits depend on the machine.
    return tuple(round(float(cut), 4) for cut in cuts)


def _fit_temperature(labels: NDArray[np.int64], probabilities: NDArray[np.floating]) -> float:
    """The temperature that minimises the cross-entropy against smoothed labels."""
    from scipy.optimize import minimize_scalar  # Slow to import, and most tables do without it.

    targets = _smoothed(labels, probabilities.shape[1])

    def loss(logarithm: float) -> float:
        return -float((targets * _log_scaled(probabilities, math.exp(logarithm))).sum())

    best = minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded")
    # Further digits depend on the machine.
    return round(math.exp(best.x), 3)


def _fit_temperature_and_offsets(
    labels: NDArray[np.int64], probabilities: NDArray[np.floating]
) -> tuple[float, tuple[float, ...]]:
    """Fit bias-corrected temperature scaling, which adds an offset to each grade's logit.

    A standard normal prior on the offsets keeps a grade that no eye happens to have possible.
    """
    from scipy.optimize import minimize

    grades = probabilities.shape[1]
    targets = _smoothed(labels, grades)

    def loss(values: Floats) -> float:
        scaled = _log_scaled(probabilities, math.exp(values[0]), values[1:].tolist())
        return float(np.square(values[1:]).sum() / 2 - (targets * scaled).sum())

    bounds = [np.log(_TEMPERATURES), *[(None, None)] * grades]
    logarithm, *offsets = minimize(loss, np.zeros(1 + grades), bounds=bounds).x.tolist()
    return round(math.exp(logarithm), 3), tuple(round(offset, 3) for offset in offsets)


def _smoothed(labels: NDArray[np.int64], grades: int) -> Floats:
    """The labels as targets of shape (eyes, grades)."""
    # As in Platt's scaling: n right answers show a chance of (n + 1) / (n + 2), and not of 1.
    smoothing = 1 / (len(labels) + 2)
    return np.where(labels[:, None] == np.arange(grades), 1 - smoothing, smoothing / (grades - 1))


def _log_scaled(
    probabilities: NDArray[np.floating], temperature: float, offsets: Sequence[float] = ()
) -> Floats:
    """The log probabilities after temperature scaling and any offsets."""
    logits = np.log(probabilities.astype(np.float64).clip(min=_TINY)) / temperature
    logits += offsets or 0
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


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
