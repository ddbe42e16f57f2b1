"""The folder that grading writes: its tables and its record."""

import json
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fundusgraph import __version__
from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.errors import DataError
from fundusgraph.core.files import write_text
from fundusgraph.core.formats import GRADING
from fundusgraph.grading.cases import printable
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.intake import PICTURES
from fundusgraph.grading.results import Result, patients_of
from fundusgraph.reporting.card import DISCLAIMER

PAGE, METRICS = "index.html", "metrics.json"

_NAMES = (*GRADING.files, PAGE, METRICS, PICTURES)
_DIGITS = 6


def claim(out: Path, inputs: Sequence[Path]) -> None:
    """Make sure, before any work, that the results can be written and replace only our own."""
    ours = GRADING.path(out).exists() and GRADING.read(out)
    for path in (out / name for name in _NAMES):
        if path.exists() and not ours:
            raise DataError(f"{path} exists, and would be overwritten. Choose another --out.")
        if path.exists() and any(it.resolve().is_relative_to(path.resolve()) for it in inputs):
            raise DataError(f"{path} is an input, and would be overwritten. Choose another --out.")
    if not ours:
        GRADING.write(out, {"fundusgraph": __version__})


def write_tables(
    out: Path, results: Sequence[Result], grader: Grader, scores: dict[str, Any] | None
) -> None:
    """What an earlier call wrote goes first, so that it cannot pass for a part of this one."""
    for name in (PAGE, METRICS):
        (out / name).unlink(missing_ok=True)
    _remove_pictures(out / PICTURES)
    synthetic = any(model.record["synthetic"] for model in grader.models)
    _write_grades(out / "grades.csv", results, grader.model.grades, synthetic)
    _write_patients(out / "patients.csv", results, grader.model.grades, synthetic)
    if scores:
        write_text(out / METRICS, json.dumps(scores, indent=1, allow_nan=False) + "\n")
    record = {
        "fundusgraph": __version__,
        "notice": DISCLAIMER,
        "synthetic_model": synthetic,
        "models": [
            {key: it.record[key] for key in ("run", "weights_sha256")} for it in grader.models
        ],
        "grades": grader.model.grades,
        "temperatures": [it.calibration.temperature for it in grader.models],
        "sensitivity": grader.sensitivity,
        "threshold": grader.threshold,
        "review_share": grader.review_share,
        "least_confidence": min(grader.least_confidence, math.nextafter(1, 2)),
    }
    GRADING.write(out, record)


def _remove_pictures(folder: Path) -> None:
    """Not whatever a user has put there."""
    for path in folder.glob("eye-[0-9]*") if folder.is_dir() else ():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _write_grades(
    path: Path, results: Sequence[Result], grades: Sequence[str], synthetic: bool
) -> None:
    labelled = any(it.case.label is not None for it in results)
    header = [
        *("id", "status", "prediction", "grade_name", "referable", "p_referable"),
        *(f"p{grade}" for grade in range(len(grades))),
        *["label"] * labelled,
        *("patient", "visit", "views", "images", "note"),
        *["synthetic_model"] * synthetic,
    ]
    rows = (
        [
            *(it.case.id, it.status, *_grade(it, grades), _answer(it.referable)),
            *(_rounded(chance) for chance in (it.p_referable, *it.probabilities)),
            *[None] * (len(grades) - len(it.probabilities)),
            *[it.case.label] * labelled,
            *map(printable, (it.case.patient, it.case.visit)),
            sum(map(bool, it.used)),
            printable(" | ".join(it.case.photographs)),
            " ".join(it.notes),
            *[True] * synthetic,
        ]
        for it in results
    )
    write_csv(path, header, rows)


def _write_patients(
    path: Path, results: Sequence[Result], grades: Sequence[str], synthetic: bool
) -> None:
    header = [
        *("patient", "visit", "status", "prediction", "grade_name", "referable"),
        *("worse_eye", "eyes", "ungradable_eyes", *["synthetic_model"] * synthetic),
    ]
    rows = (
        [
            *(printable(it.id), printable(it.visit), it.status),
            *(*_grade(it.worse_eye, grades), _answer(it.referable)),
            *(it.worse_eye and it.worse_eye.case.id, len(it.eyes)),
            sum(not eye.probabilities for eye in it.eyes),
            *[True] * synthetic,
        ]
        for it in patients_of(results)
    )
    write_csv(path, header, rows)


def _grade(result: Result | None, grades: Sequence[str]) -> tuple[int | None, str | None]:
    grade = result.prediction if result else None
    return grade, None if grade is None else grades[grade]


def _answer(referable: bool | None) -> str | None:
    return None if referable is None else "yes" if referable else "no"


def _rounded(chance: float | None) -> float | None:
    return None if chance is None else round(chance, _DIGITS)
