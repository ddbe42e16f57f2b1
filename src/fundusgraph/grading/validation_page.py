"""Writing validation.html, a report of diagnostic accuracy in one file that is made to be shared.

The template is given counts and scores, and never an eye's id, a file's name or a note, any of
which may name a patient.
"""

import base64
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fundusgraph import __version__
from fundusgraph.core.errors import DataError
from fundusgraph.core.files import write_text
from fundusgraph.data.preparation import prepare
from fundusgraph.grading.cases import GradingInputs, printable
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.output import VALIDATION
from fundusgraph.grading.results import REVIEW, Result, patients_of
from fundusgraph.grading.trained import ModelBundle
from fundusgraph.grading.validation import caveats, is_referable, lacks_patient, patient_of
from fundusgraph.grading.verdict import DecisionRules
from fundusgraph.metrics.calibration import first_referable
from fundusgraph.metrics.intervals import LEAST_PATIENTS
from fundusgraph.reporting.card import card_facts
from fundusgraph.reporting.templating import environment
from fundusgraph.study.recipe import Preparation

MISSES, MAX_MISSES = 12, 200

_PICTURE_SIDE, _PICTURES_OF_AN_EYE = 640, 4
_CARD_FACTS = ("Model", "Trained on", "Calibration", "Limits")


def write_validation(
    out: Path,
    results: Sequence[Result],
    inputs: GradingInputs,
    grader: Grader,
    scores: dict[str, Any],
    warnings: Sequence[str],
    misses: int = MISSES,
) -> None:
    """Write the report from the `scores` of `validate`, with so many of the worst misses."""
    grades = grader.model.grades
    first = first_referable(len(grades))
    labelled = [eye for eye in results if eye.case.label is not None]
    scored = [eye for eye in labelled if eye.probabilities]
    template = environment("fundusgraph.grading").get_template("validation.html")
    text = template.render(
        scores=scores,
        warnings=[*caveats(scores), *warnings],
        grades=grades,
        first=first,
        flow={
            "absent": inputs.absent,
            "given": _sizes(results),
            "labelled": _sizes(labelled),
            "scored": _sizes(scored),
            "unused": sum(len(eye.case.photographs) - sum(map(bool, eye.used)) for eye in scored),
            "ungradable": Counter(
                _why_ungradable(eye, inputs.root) for eye in labelled if not eye.probabilities
            ),
            "review": Counter(_why_review(e, grader.rules) for e in scored if e.status == REVIEW),
        },
        unknown_patients=sum(lacks_patient(eye.case) for eye in scored),
        shows_patients=len(patients_of(results)) < len(results),
        misses=_worst_misses(results, first, misses, inputs.root, grader.model.fundus),
        rules=grader.rules,
        sensitivity=grader.sensitivity,
        least_patients=LEAST_PATIENTS,
        models=list(map(_model_facts, grader.models)),
        trained_on=grader.model.card and grader.model.card["data"]["title"],
        version=__version__,
    )
    write_text(out / VALIDATION, printable(text))


def _model_facts(model: ModelBundle) -> dict[str, str]:
    """Return the paragraphs of a model's card that a reader needs, and its weights' checksum."""
    facts = card_facts(model.record, model.card)
    shown = {name: facts[name] for name in _CARD_FACTS if name in facts}
    return shown | {"Weights": f"SHA-256 {model.record['weights_sha256']}"}


def _sizes(eyes: Sequence[Result]) -> dict[str, int]:
    """Count the eyes, their photographs and their patients."""
    return {
        "eyes": len(eyes),
        "photographs": sum(len(eye.case.photographs) for eye in eyes),
        "patients": len(set(map(patient_of, eyes))),
    }


def _why_ungradable(eye: Result, root: Path) -> str:
    """Say why an eye has no grade, without its note, which names files."""
    if eye.case.fault:
        return "faulty entry in the input"
    # Path.is_file raises an error for a name that is too long.
    if not any(os.path.isfile(root / image) for image in eye.case.photographs):  # noqa: PTH113
        return "no file found"
    return "unreadable, blank or not a fundus"


def _why_review(eye: Result, rules: DecisionRules) -> str:
    """Give the first reason that applies to an eye for review."""
    probabilities = np.array(eye.probabilities)
    reasons = {
        "a poor photograph": eye.quality and eye.quality.fault,
        "grade and referral disagree": eye.referable != rules.has_referable_grade(probabilities),
        "the model is unsure": probabilities.max() < rules.least_confidence,
    }
    return next((reason for reason, holds in reasons.items() if holds), "another reason")


def _worst_misses(
    results: Sequence[Result], first: int, most: int, root: Path, crop: bool
) -> dict[str, list[dict[str, Any]]]:
    """Return up to `most` wrong referrals, as missed eyes and as false alarms.

    Missed eyes come first: those that were cleared before those for review, and then the most
    diseased. False alarms get a third of the places, and any that are left over.
    """
    wrong = [
        (row, eye)
        for row, eye in enumerate(results, 2)  # A spreadsheet counts the header as row 1.
        if eye.probabilities and eye.case.label is not None
        if eye.referable != is_referable(eye, first)
    ]
    missed = [(row, eye) for row, eye in wrong if not eye.referable]
    missed.sort(key=lambda m: (not m[1].cleared, -(m[1].case.label or 0), m[1].p_referable))
    alarms = [(row, eye) for row, eye in wrong if eye.referable]
    alarms.sort(key=lambda alarm: -(alarm[1].p_referable or 0))
    missed = missed[: most - min(len(alarms), most // 3)]
    return {
        kind: [_miss(row, eye, root, crop) for row, eye in chosen]
        for kind, chosen in (("missed", missed), ("alarms", alarms[: most - len(missed)]))
    }


def _miss(row: int, eye: Result, root: Path, crop: bool) -> dict[str, Any]:
    """Return what the report shows of one eye. Only its row in grades.csv tells which it is."""
    images = list(filter(None, eye.used))
    return {
        "row": row,
        "label": eye.case.label,
        "prediction": eye.prediction,
        "risk": eye.p_referable,
        "review": eye.status == REVIEW,
        "fault": eye.quality.fault if eye.quality else "",
        "pictures": [_picture(root / image, crop) for image in images[:_PICTURES_OF_AN_EYE]],
        "more": len(images[_PICTURES_OF_AN_EYE:]),
    }


def _picture(path: Path, crop: bool) -> str | None:
    """Return a photograph as a data URL, without metadata or the corners where text is burnt in."""
    try:
        pixels = prepare(path, Preparation(_PICTURE_SIDE, crop)).pixels
    except (DataError, OSError):  # The file has changed since it was graded.
        return None
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
