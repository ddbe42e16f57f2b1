"""The results of grading, for an eye and for a patient."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.findings import Detections
from fundusgraph.data.quality.appearance import Traits
from fundusgraph.grading.cases import Case, Slots
from fundusgraph.grading.quality import Quality
from fundusgraph.metrics.calibration import decide, first_referable

OK, REVIEW, UNGRADABLE = "ok", "review", "ungradable"

_MAX_NAMED = 5


@dataclass(frozen=True, slots=True)
class GradedView:
    """What is kept of a photograph that was graded. Only a fundus has a `quality` and `traits`.

    A model on a frozen backbone also leaves its `evidence` for each patch, with 255 at the eye's
    peak, and the photograph's `effect`: its grade alone, and what it adds to the others.
    """

    quality: Quality | None
    traits: Traits | None
    evidence: NDArray[np.uint8] | None = field(default=None, compare=False)
    effect: tuple[int, float] | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """The outcome for one eye.

    Attributes:
        case: The eye, with its id, patient and photographs.
        status: "ok", "review" or "ungradable".
        notes: The reasons for the status, and other remarks.
        probabilities: The calibrated probability of each grade. It is empty for an ungradable eye.
        referable: Whether the eye is referred, or None for an ungradable eye.
        used: The case's images that were graded, slot by slot.
        findings: The segmenters' detections, slot by slot.
        graded_views: One entry for each graded photograph.
        cuts: The model's cut points, if it grades by them.
        embedding: The features behind the grade, if they were asked for.
    """

    case: Case
    status: str
    notes: tuple[str, ...]
    probabilities: tuple[float, ...] = ()
    referable: bool | None = None
    used: Slots = ()
    findings: tuple[Detections | None, ...] = ()
    graded_views: tuple[GradedView, ...] = ()
    cuts: tuple[float, ...] = ()
    embedding: NDArray[np.float32] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        shown = ("status", "prediction", "referable", "notes")
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
        return f"Result(id={self.id!r}, {fields})"

    @property
    def id(self) -> str:
        """The name of the eye."""
        return self.case.id

    @property
    def prediction(self) -> int | None:
        """The grade, counted from 0, or None for an ungradable eye."""
        return int(decide(np.array(self.probabilities), self.cuts)) if self.probabilities else None

    @property
    def cleared(self) -> bool:
        """Whether the eye needs neither a referral nor a review."""
        return self.status == OK and not self.referable

    @property
    def quality(self) -> Quality | None:
        """The quality of the eye's worst photograph."""
        known = (view.quality for view in self.graded_views if view.quality)
        return min(known, key=lambda quality: quality.score, default=None)

    @property
    def p_referable(self) -> float | None:
        """The probability of a referable grade."""
        probabilities = self.probabilities
        return sum(probabilities[first_referable(len(probabilities)) :]) if probabilities else None

    @property
    def severity(self) -> tuple[int, float]:
        """A sort key: the grade, and then the expected grade."""
        expected = sum(grade * chance for grade, chance in enumerate(self.probabilities))
        return -1 if self.prediction is None else self.prediction, expected

    @property
    def urgency(self) -> tuple[int, int, float]:
        """A sort key that falls from referable to ungradable, review and cleared eyes."""
        ill = self.referable or self.severity[0] >= first_referable(len(self.probabilities)) > 0
        rank = 3 if ill else {UNGRADABLE: 2, REVIEW: 1, OK: 0}[self.status]
        return rank, *self.severity


@dataclass(frozen=True)
class Patient:
    """One person at one visit. `unsettled` has the uncleared eyes that may also be theirs."""

    id: str
    visit: str
    eyes: Sequence[Result]
    unsettled: Sequence[Result] = ()

    @property
    def worse_eye(self) -> Result | None:
        """The graded eye with the highest severity, if any eye has a grade."""
        graded = [eye for eye in self.eyes if eye.probabilities]
        return max(graded, key=lambda eye: eye.severity, default=None)

    @property
    def referable(self) -> bool | None:
        """True if an eye is referable. Otherwise None if one is ungradable or unsettled."""
        answers = {eye.referable for eye in self.eyes} | ({None} if self.unsettled else set())
        return True if True in answers else None if None in answers else False

    @property
    def status(self) -> str:
        """The status that all eyes share, or "review" if they differ or one may be missing."""
        statuses = {eye.status for eye in self.eyes}
        if self.unsettled and statuses == {OK} and not self.referable:
            return REVIEW
        return statuses.pop() if len(statuses) == 1 else REVIEW

    @property
    def note(self) -> str:
        """A sentence that names the unsettled eyes, or an empty string."""
        if not self.unsettled:
            return ""
        named = ", ".join(eye.case.id for eye in self.unsettled[:_MAX_NAMED])
        more = " and others" * (len(self.unsettled) > _MAX_NAMED)
        return f"These may be this patient's too, and are not cleared: {named}{more}."


def patients_of(results: Iterable[Result]) -> list[Patient]:
    """Group eyes by patient and visit. An eye without a patient counts as one.

    Args:
        results: The results that `grade` returned.

    Example:
        referred = [patient.id for patient in patients_of(results) if patient.referable]
    """
    eyes, unsettled = defaultdict(list), defaultdict(list)
    for result in results:
        case = result.case
        eyes[case.patient or case.id, case.visit, bool(case.patient)].append(result)
        for patient in () if result.cleared else case.may_belong_to:
            unsettled[patient, True].append(result)
    return [
        Patient(name, visit, known, [eye for eye in unsettled[name, named] if eye not in known])
        for (name, visit, named), known in eyes.items()
    ]
