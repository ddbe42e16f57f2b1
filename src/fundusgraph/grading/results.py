"""What grading says of an eye, and of a patient."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fundusgraph.data.findings import Found
from fundusgraph.data.quality.appearance import Traits
from fundusgraph.grading.cases import Case, Slots
from fundusgraph.grading.quality import Quality
from fundusgraph.metrics.calibration import decide, first_referable

OK, REVIEW, UNGRADABLE = "ok", "review", "ungradable"

_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Shown:
    """A photograph that was graded. Only a fundus has a `quality` and `traits`.

    A model on a frozen backbone also leaves its `evidence` for each patch, with 255 at the eye's
    peak, and the photograph's `effect`: its grade alone, and what it adds to the others.
    """

    quality: Quality | None
    traits: Traits | None
    evidence: NDArray[np.uint8] | None = field(default=None, compare=False)
    effect: tuple[int, float] | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """An ungradable eye has no `probabilities`, which are calibrated, and is not `referable`.

    `used` are the case's images that were graded, and `findings` are theirs, slot by slot.
    `shown` has one entry for each of them. `cuts` are the model's, if it grades by cut points.
    """

    case: Case
    status: str
    notes: tuple[str, ...]
    probabilities: tuple[float, ...] = ()
    referable: bool | None = None
    used: Slots = ()
    findings: tuple[Found | None, ...] = ()
    shown: tuple[Shown, ...] = ()
    cuts: tuple[float, ...] = ()

    @property
    def prediction(self) -> int | None:
        return int(decide(np.array(self.probabilities), self.cuts)) if self.probabilities else None

    @property
    def cleared(self) -> bool:
        return self.status == OK and not self.referable

    @property
    def quality(self) -> Quality | None:
        """That of its worst photograph."""
        known = (it.quality for it in self.shown if it.quality)
        return min(known, key=lambda it: it.score, default=None)

    @property
    def p_referable(self) -> float | None:
        own = self.probabilities
        return sum(own[first_referable(len(own)) :]) if own else None

    @property
    def severity(self) -> tuple[int, float]:
        """The grade, and among equals the expected grade."""
        expected = sum(grade * chance for grade, chance in enumerate(self.probabilities))
        return -1 if self.prediction is None else self.prediction, expected

    @property
    def urgency(self) -> tuple[int, int, float]:
        """Referable eyes or grades, then eyes without a grade, those for review, and the rest."""
        ill = self.referable or self.severity[0] >= first_referable(len(self.probabilities)) > 0
        rank = 3 if ill else {UNGRADABLE: 2, REVIEW: 1, OK: 0}[self.status]
        return rank, *self.severity


@dataclass(frozen=True)
class Patient:
    """One person at one visit. `unsettled` are other eyes that may be theirs, and not cleared."""

    id: str
    visit: str
    eyes: Sequence[Result]
    unsettled: Sequence[Result] = ()

    @property
    def worse_eye(self) -> Result | None:
        graded = [eye for eye in self.eyes if eye.probabilities]
        return max(graded, key=lambda eye: eye.severity, default=None)

    @property
    def referable(self) -> bool | None:
        """Unknown if no eye is referable, and one has no grade or is unsettled."""
        answers = {eye.referable for eye in self.eyes} | ({None} if self.unsettled else set())
        return True if True in answers else None if None in answers else False

    @property
    def status(self) -> str:
        statuses = {eye.status for eye in self.eyes}
        if self.unsettled and statuses == {OK} and not self.referable:
            return REVIEW
        return statuses.pop() if len(statuses) == 1 else REVIEW

    @property
    def note(self) -> str:
        if not self.unsettled:
            return ""
        named = ", ".join(eye.case.id for eye in self.unsettled[:_MOST_NAMED])
        more = " and others" * (len(self.unsettled) > _MOST_NAMED)
        return f"These may be this patient's too, and are not cleared: {named}{more}."


def patients_of(results: Iterable[Result]) -> list[Patient]:
    """An eye of no known patient stands for one."""
    eyes, unsettled = defaultdict(list), defaultdict(list)
    for result in results:
        case = result.case
        eyes[case.patient or case.id, case.visit, bool(case.patient)].append(result)
        for patient in () if result.cleared else case.may_belong_to:
            unsettled[patient, True].append(result)
    return [
        Patient(patient, visit, own, [it for it in unsettled[patient, known] if it not in own])
        for (patient, visit, known), own in eyes.items()
    ]
