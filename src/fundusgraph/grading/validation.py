"""Scoring the graded eyes against the labels that came with the input.

`validate` computes every number of metrics.json and of the validation report. docs/validation.md
explains the methods.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fundusgraph.grading.cases import Case, GradingInputs
from fundusgraph.grading.packing import scores_with_intervals
from fundusgraph.grading.results import OK, UNGRADABLE, Result, patients_of
from fundusgraph.grading.seen import seen_eyes
from fundusgraph.grading.subgroups import Groupings
from fundusgraph.grading.trained import ModelBundle
from fundusgraph.metrics.calibration import Flags, Screened, first_referable, referable_probability
from fundusgraph.metrics.intervals import LEAST_PATIENTS
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.metrics.proportions import Proportion, proportion

SEEN_COLUMN = "whether the model has seen the eye"

# From this many eyes, the calibration plot has ten bins in place of five.
_MANY_EYES = 500


@dataclass(frozen=True)
class _FinalPredictions(Predictions):
    """Predictions that are already calibrated, with each grade and referral as it was made."""

    referred: Flags | None = None
    given: Sequence[int | None] = ()

    @cached_property
    def grades(self) -> NDArray[np.int64]:
        return np.array(self.given, np.int64)

    @cached_property
    def screened(self) -> Screened:
        chances = self.probabilities.astype(np.float64)
        return Screened(chances, self.referred, self.labels, self.grades)


def validate(
    results: Sequence[Result],
    inputs: GradingInputs,
    models: Sequence[ModelBundle],
    groupings: Groupings | None = None,
) -> dict[str, Any] | None:
    """Return the content of metrics.json, or None if no eye has both a label and a grade."""
    labelled = {eye.case.id: eye for eye in results if eye.case.label is not None}
    if not (scored := [eye for eye in labelled.values() if eye.probabilities]):
        return None
    first = first_referable(len(models[0].grades))
    groupings, seen = dict(groupings or {}), seen_eyes(scored, inputs.root, models)
    if seen and (unseen := [eye.case.id for eye in scored if eye.case.id not in seen]):
        groupings[SEEN_COLUMN] = {"not seen": unseen, "seen": sorted(seen)}
    scores = score_eyes(list(labelled.values()), first)
    scores["referral"] |= _other_analyses(results, first)
    return {
        **scores,
        "unlabelled": len(results) - len(labelled),
        "off_scale": len(inputs.off_scale),
        "seen_in_training": None if seen is None else len(seen),
        "synthetic_model": any(model.record["synthetic"] for model in models),
        "by": {
            column: {
                name: score_eyes([labelled[eye] for eye in ids], first)
                for name, ids in groups.items()
            }
            for column, groups in groupings.items()
        },
    }


def score_eyes(labelled: Sequence[Result], first: int) -> dict[str, Any]:
    """Score labelled eyes, of which any may be ungradable. `first` is the first referable grade."""
    scored = [eye for eye in labelled if eye.probabilities]
    ill = [eye for eye in labelled if is_referable(eye, first)]
    healthy = [eye for eye in labelled if eye.case.label == 0]
    referral = _screening(scored, first, [eye.referable for eye in scored])
    counts = {
        "samples": len(scored),
        "patients": len(set(map(patient_of, scored))),
        "outcomes": {
            "referable": Counter(map(_outcome, ill)),
            "other": Counter(_outcome(eye) for eye in labelled if not is_referable(eye, first)),
        },
        "referral": {
            "graded": referral,
            "not_cleared": _screening(labelled, first, [not eye.cleared for eye in labelled]),
        },
        "referable_cleared": fmean(eye.cleared for eye in ill) if ill else None,
        "healthy_cleared": fmean(eye.cleared for eye in healthy) if healthy else None,
        "ungradable": len(labelled) - len(scored),
        "ungradable_referable": sum(not eye.probabilities for eye in ill),
    }
    return {**_graded_scores(scored, referral), **counts} if scored else counts


def patient_of(eye: Result) -> str:
    """Return the eye's patient. An eye whose patient is unknown counts as one of its own."""
    return eye.case.patient or eye.case.id


def lacks_patient(case: Case) -> bool:
    """Tell whether an eye's patient is unknown. A dataset without patients repeats the eye's id."""
    return not case.patient or (case.patient == case.id and not case.lines)


def is_referable(eye: Result, first: int) -> bool:
    """Tell whether the eye's label is a referable grade."""
    return (eye.case.label or 0) >= first


def _outcome(eye: Result) -> str:
    """Name what became of an eye: ungradable, cleared, review, referred or referred_review."""
    if eye.referable:
        return "referred" if eye.status == OK else "referred_review"
    return "cleared" if eye.cleared else eye.status


def _graded_scores(eyes: Sequence[Result], referral: dict[str, Proportion]) -> dict[str, Any]:
    """Return the scores that need each eye's grade and probabilities."""
    test = _FinalPredictions(
        ids=[eye.case.id for eye in eyes],
        patients=list(map(patient_of, eyes)),
        labels=np.array([eye.case.label for eye in eyes]),
        probabilities=np.array([eye.probabilities for eye in eyes]),
        referred=np.array([eye.referable for eye in eyes]),
        given=[eye.prediction for eye in eyes],
    )
    patients, ill = np.array(test.patients), test.screened.referable
    risk, error = referable_probability(test.screened.probabilities), abs(test.grades - test.labels)
    agreement = {
        "exact": proportion(error == 0, patients),
        "within_one": proportion(error <= 1, patients),
    }
    scores = scores_with_intervals(test)
    scores["intervals"] |= {
        "accuracy": agreement["exact"]["interval"],
        "referable_sensitivity": referral["sensitivity"]["interval"],
        "referable_specificity": referral["specificity"]["interval"],
    }
    # Resampling a handful of patients on either side gives an interval that is far too narrow.
    if min(len(set(patients[ill])), len(set(patients[~ill]))) < LEAST_PATIENTS:
        scores["intervals"]["referable_auc"] = None
    sure = [eye.prediction == eye.case.label for eye in eyes if eye.status == OK]
    return {
        **scores,
        "agreement": agreement,
        "review_share": 1 - len(sure) / len(eyes),
        "accuracy_without_review": fmean(sure) if sure else None,
        "roc": _roc(risk, ill),
        "risk": {
            "mean": float(risk.mean()),
            "observed": proportion(ill, patients),
            "brier": float(np.square(risk - ill).mean()),
            "bins": list(_risk_bins(risk, ill, patients)),
        },
    }


def _roc(risk: NDArray[np.float64], ill: Flags) -> list[list[float]]:
    """Return the ROC curve's corners as (1 - specificity, sensitivity), or none for one class."""
    from sklearn.metrics import roc_curve  # Slow to import, and most input has no labels.

    if ill.all() or not ill.any():
        return []
    return np.column_stack(roc_curve(ill, risk)[:2]).round(5).tolist()


def _risk_bins(
    risk: NDArray[np.float64], ill: Flags, patients: NDArray[np.str_]
) -> Iterator[dict[str, Any]]:
    """Yield the mean risk and the share of referable eyes, in each bin of risk that has an eye."""
    edges = np.linspace(0, 1, 1 + (10 if len(risk) >= _MANY_EYES else 5))
    bins = np.searchsorted(edges[1:-1], risk)
    for number, (low, high) in enumerate(pairwise(edges.round(9).tolist())):
        if (inside := bins == number).any():
            observed = proportion(ill[inside], patients[inside])
            mean = float(risk[inside].mean())
            yield {"from": low, "to": high, "mean": mean, "observed": observed}


def _screening(
    eyes: Sequence[Result], first: int, positive: Sequence[bool | None]
) -> dict[str, Proportion]:
    """Score one answer for each eye against the eyes' labels."""
    ill = [is_referable(eye, first) for eye in eyes]
    return _two_by_two(ill, positive, list(map(patient_of, eyes)))


def _two_by_two(
    truths: Sequence[bool], answers: Sequence[bool | None], patients: Sequence[str]
) -> dict[str, Proportion]:
    """Return the sensitivity, the specificity and both predictive values."""
    ill, positive, owners = np.array(truths, bool), np.array(answers, bool), np.array(patients)
    among = {"sensitivity": ill, "specificity": ~ill, "ppv": positive, "npv": ~positive}
    return {name: proportion((ill == positive)[of], owners[of]) for name, of in among.items()}


def _other_analyses(results: Sequence[Result], first: int) -> dict[str, dict[str, Proportion]]:
    """Score referral again: without the eyes for review, at its worst, and for patients."""
    labelled = [eye for eye in results if eye.case.label is not None]
    sure = [eye for eye in labelled if eye.status == OK]
    worst = [
        not is_referable(eye, first) if eye.status == UNGRADABLE else eye.referable
        for eye in labelled
    ]
    truths, answers, patients = [], [], []
    for patient in patients_of(results):
        ill = any(is_referable(eye, first) for eye in patient.eyes)
        # One referable eye settles the truth. Otherwise it takes a label for every eye.
        if ill or all(eye.case.label is not None for eye in patient.eyes):
            truths.append(ill)
            answers.append(patient.status != OK or patient.referable)
            patients.append(patient.id)
    return {
        "without_review": _screening(sure, first, [eye.referable for eye in sure]),
        "worst_case": _screening(labelled, first, worst),
        "patients": _two_by_two(truths, answers, patients),
    }


def headline(scores: dict[str, Any]) -> str:
    """Return the main scores in plain sentences, for the terminal and for index.html."""

    def named(words: str, metric: str, style: str) -> str:
        if (value := scores[metric]) is None:
            return f"{words} is undefined"
        ends = scores["intervals"][metric]
        within = f" ({ends[0]:{style}} to {ends[1]:{style}})" if ends else ""
        return f"{words} is {value:{style}}{within}"

    return (
        f"For referable disease, {named('the sensitivity', 'referable_sensitivity', '.1%')}, "
        f"{named('the specificity', 'referable_specificity', '.1%')} and "
        f"{named('the AUC', 'referable_auc', '.3f')}. For the grades, "
        f"{named('the quadratic weighted kappa', 'qwk', 'z.3f')}. Brackets hold 95% intervals."
    )


def caveats(scores: dict[str, Any]) -> list[str]:
    """Return a sentence for each thing that may make the scores look better than they are."""
    said, counts = [], np.sum(scores["confusion"], axis=1)
    if count := scores["off_scale"]:
        said.append(
            f"Labels that are not on the model's scale, and are not scored: {count:,}. If the "
            "table has another scale, all the scores are wrong: name it with --grades."
        )
    elif len(counts) > 2 and counts[1] and not counts[2:].any():
        said.append("Every label is 0 or 1. If these mean no and yes, the scores are wrong.")
    if scores["seen_in_training"] is None:
        said.append("A model does not list what it has learnt from, which may be these very eyes.")
    if count := scores["seen_in_training"]:
        said.append(
            f"The model was trained or calibrated on {count:,} of these eyes, so this is no "
            "independent test."
        )
    if count := scores["ungradable"]:
        said.append(
            f"Labelled eyes that got no grade, and are left out of the main scores: {count:,}. "
            f"Referable among them: {scores['ungradable_referable']:,}."
        )
    return said
