"""All that `fundusgraph calibrate` does: refitting a model's calibration on the user's own eyes."""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from fundusgraph.core.errors import ConfigError, DataError, FormatError
from fundusgraph.core.files import atomic_folder, write_text
from fundusgraph.core.formats import CARD, MODEL
from fundusgraph.core.progress import Progress, say
from fundusgraph.data.check.copies import group_copies
from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.grading.cases import Case, GradingInputs, printable
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.intake import Reading, read_input
from fundusgraph.grading.results import OK, REVIEW, Result
from fundusgraph.grading.seen import fingerprint
from fundusgraph.grading.trained import ModelBundle, open_models
from fundusgraph.grading.validation import lacks_patient, patient_of, score_eyes
from fundusgraph.grading.verdict import DecisionRules
from fundusgraph.metrics.calibration import REVIEW_SHARE, SENSITIVITY, Calibration, first_referable
from fundusgraph.reporting.card import card_markdown
from fundusgraph.study.layout import packed_segmenter
from fundusgraph.study.ready import ready_grader
from fundusgraph.training.hardware import set_up_hardware

FOLDS = 5
# A threshold for a sensitivity of 90% needs nine referable eyes, and is erratic with so few.
LEAST_OF_EACH_KIND = 20

_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_SCORES = {
    "referable_auc": "Referable AUC",
    "qwk": "QWK",
    "accuracy": "Accuracy",
    "log_loss": "Log loss (lower is better)",
    "brier": "Brier score (lower is better)",
}
_ON_CARD = ("samples", "intervals", "referable_sensitivity", "referable_specificity", *_SCORES)


@dataclass(frozen=True)
class Recalibration:
    """The outcome of `calibrate`. Printing it gives a table of the scores.

    Attributes:
        folder: The new model's folder.
        before: The old model's scores on the eyes, with the keys of metrics.json.
        after: The same eyes' scores, each under a calibration that other patients' eyes fixed.
    """

    folder: Path
    before: Mapping[str, Any]
    after: Mapping[str, Any]

    def __str__(self) -> str:
        before, after = _cells(self.before), _cells(self.after)
        rows = [("", "Before", "After"), *((name, before[name], after[name]) for name in before)]
        heading = (
            f"Scores of {self.after['samples']:,} eyes, held out by patient in {FOLDS} folds, with "
            f"95% intervals. The threshold aims at a sensitivity of {SENSITIVITY:.0%}."
        )
        return "\n".join([heading, *("{:<31}{:<26}{}".format(*row) for row in rows)])


def calibrate(
    model: str | PathLike[str] | None,
    source: str | PathLike[str],
    out: str | PathLike[str],
    *,
    reading: Reading | None = None,
    device: str = "auto",
    threads: int | None = None,
    trust: str | Sequence[str] = (),
) -> Recalibration:
    """Refit a model's probabilities, referral threshold and cut points, into a new model folder.

    The weights stay the same. Eyes that the model has seen are left out, with their patients.

    Args:
        model: A model folder, which is not changed, or None for the grader in the package.
        source: A table of photographs with true grades, or a public dataset's folder.
        out: The new model's folder, which must not exist yet.
        reading: Options for reading `source`.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        threads: The number of CPU threads. The default is every core.
        trust: The modules outside fundusgraph from which the model may load its class.

    Returns:
        The scores before and after, held out by patient.

    Example:
        print(calibrate(None, "labels.csv", "clinic-model"))
        results = grade("clinic-model", "photos")
    """
    trusted = [trust] if isinstance(trust, str) else trust
    (old,) = open_models([Path(ready_grader() if model is None else model)], trusted)
    folder, path = Path(out), Path(source)
    _require_free(folder, old)
    if not old.card or (seen := TrainingHashes.read(old.folder)) is None:
        raise FormatError(
            f"{old.folder} has no card, or does not list what it has learnt from. Run its study "
            "again, which completes the folder without training."
        )
    inputs = _labelled(path, old, reading or Reading())
    hardware = set_up_hardware(device, "float32", threads)
    raw = Grader([replace(old, calibration=Calibration())], hardware)
    eyes, signatures = _usable(raw.grade(inputs), inputs.root, old, seen)
    _require_enough([eye.case for eye in eyes], old, path)

    first = first_referable(len(old.grades))
    before = score_eyes(_judged(eyes, old.calibration), first)
    after = score_eyes(held_out(eyes), first)
    learnt = seen | TrainingHashes.of(signatures, signatures)
    _write_model(folder, old, _fit(eyes), learnt, before, after)
    labels = {eye.case.label for eye in eyes}
    if lacking := [name for grade, name in enumerate(old.grades) if grade not in labels]:
        say(f"The new model will seldom give the grades that no eye had: {', '.join(lacking)}.")
    if after["log_loss"] > before["log_loss"]:
        say("The held-out probabilities are worse than the old model's, which may suit you better.")
    say(f"Grade with: fundusgraph grade {shlex.quote(printable(str(folder)))} PHOTOS --out DIR")
    return Recalibration(folder, before, after)


def held_out(eyes: Sequence[Result]) -> list[Result]:
    """Judge each uncalibrated eye by a calibration that is fitted without its patient's fold."""
    folds, judged = assign_folds(eyes), dict[str, Result]()
    for fold in range(FOLDS):
        calibration = _fit([eye for eye, at in zip(eyes, folds, strict=True) if at != fold])
        tested = [eye for eye, at in zip(eyes, folds, strict=True) if at == fold]
        judged |= {eye.case.id: eye for eye in _judged(tested, calibration)}
    return [judged[eye.case.id] for eye in eyes]


def assign_folds(eyes: Sequence[Result]) -> NDArray[np.int64]:
    """Return each eye's fold. Patients are dealt out in the order of their worst grade."""
    worst: dict[str, int] = {}
    for eye in eyes:
        worst[patient_of(eye)] = max(worst.get(patient_of(eye), 0), eye.case.label or 0)
    shuffled = np.random.default_rng(0).permutation(sorted(worst)).tolist()
    places = {name: place for place, name in enumerate(sorted(shuffled, key=worst.__getitem__))}
    return np.array([places[patient_of(eye)] % FOLDS for eye in eyes])


def _fit(eyes: Sequence[Result]) -> Calibration:
    """Fit a temperature, offsets, thresholds and cut points to uncalibrated eyes."""
    labels = np.array([eye.case.label for eye in eyes])
    probabilities = np.array([eye.probabilities for eye in eyes])
    return Calibration.fit(labels, probabilities, "cut_points", with_offsets=True)


def _judged(eyes: Sequence[Result], calibration: Calibration) -> list[Result]:
    """Return uncalibrated eyes with the probabilities, grade and referral of a calibration.

    Of the reasons for a review, only those that follow from the probabilities are applied.
    """
    rules = DecisionRules.of([calibration], SENSITIVITY, REVIEW_SHARE)
    calibrated = calibration.apply(np.array([eye.probabilities for eye in eyes]))
    return [
        replace(
            eye,
            status=REVIEW if any(rules.doubts(chances, {})) else OK,
            probabilities=tuple(chances.tolist()),
            referable=rules.refers(chances),
            cuts=rules.cuts,
        )
        for eye, chances in zip(eyes, calibrated, strict=True)
    ]


def _require_free(folder: Path, old: ModelBundle) -> None:
    """Refuse a folder that exists, or that lies in the old model's."""
    if folder.exists() or folder.is_symlink():
        raise ConfigError(f"{folder} exists, and is never replaced. Name a new folder with --out.")
    if folder.resolve().is_relative_to(old.folder.resolve()):
        raise ConfigError(f"{folder} lies in the old model's folder. Choose an --out elsewhere.")


def _labelled(source: Path, model: ModelBundle, reading: Reading) -> GradingInputs:
    """Read the eyes that have a true grade, and refuse unfit input before any is graded."""
    inputs = read_input(source, model, reading)
    for note in inputs.notes:
        say(printable(note))
    if inputs.off_scale:
        raise DataError(
            f"{source} has labels that are not on the model's scale, such as "
            f"{inputs.off_scale[0]!r}. Correct them, or name the table's scale with --grades."
        )
    cases = [case for case in inputs.cases if case.label is not None]
    if not cases:
        raise DataError(
            f"{source} has no true grades that can be used. List the photographs with their grades "
            "in a table. Name that column with --column grade=NAME, or its scale with --grades."
        )
    if unlabelled := len(inputs.cases) - len(cases):
        say(f"Eyes that are left out, as they have no true grade: {unlabelled:,}.")
    _require_enough(cases, model, source)
    if unknown := sum(map(lacks_patient, cases)):
        say(
            f"Eyes without a known patient, each of which counts as one: {unknown:,}. If two are "
            "one person's, the held-out scores may be too good."
        )
    return replace(inputs, cases=cases)


def _require_enough(cases: Sequence[Case], model: ModelBundle, source: Path) -> None:
    """Refuse eyes of too few patients to fit a threshold to, and to test it on."""
    first = first_referable(len(model.grades))
    ill, others = (
        len({case.patient or case.id for case in cases if ((case.label or 0) >= first) == kind})
        for kind in (True, False)
    )
    if min(ill, others) < LEAST_OF_EACH_KIND:
        raise DataError(
            f"{source} has too few usable eyes to calibrate on. It takes {LEAST_OF_EACH_KIND} "
            f"patients with a referable eye ({model.grades[first]} or worse) and "
            f"{LEAST_OF_EACH_KIND} with another eye, and there are {ill:,} and {others:,}. Add "
            "graded photographs that the model has not seen. `fundusgraph grade` scores any number."
        )


def _usable(
    results: Sequence[Result], root: Path, model: ModelBundle, seen: TrainingHashes
) -> tuple[list[Result], dict[str, bytes]]:
    """Return the graded eyes of patients that the model has not seen, and their signatures.

    Patients who share a photograph, or a copy of one, become one patient.
    """
    graded = [eye for eye in results if eye.probabilities]
    prints = [
        dict(fingerprint(root / image, model.fundus) for image in eye.used if image)
        for eye in Progress("Looking for copies", len(graded)).counting(graded)
    ]
    copies = group_copies({key: value for known in prints for key, value in known.items()})
    people, holders = DisjointSet(map(patient_of, graded)), dict[str, str]()
    for eye, known in zip(graded, prints, strict=True):
        for key in known:
            people.merge(patient_of(eye), holders.setdefault(copies.get(key, key), patient_of(eye)))
    graded = [replace(e, case=replace(e.case, patient=people[patient_of(e)])) for e in graded]
    pairs = list(zip(graded, prints, strict=True))
    spent = {patient_of(e) for e, known in pairs if any(map(seen.holds, known, known.values()))}
    kept = [(eye, known) for eye, known in pairs if patient_of(eye) not in spent]
    if count := len(results) - len(graded):
        say(f"Eyes that are left out, as they got no grade: {count:,}.")
    if count := len(graded) - len(kept):
        say(
            "Eyes that are left out, as the model was trained or calibrated on a photograph of "
            f"their patient: {count:,}."
        )
    return [eye for eye, _ in kept], {key: sig for _, known in kept for key, sig in known.items()}


def _write_model(
    folder: Path,
    old: ModelBundle,
    calibration: Calibration,
    seen: TrainingHashes,
    before: Mapping[str, Any],
    after: Mapping[str, Any],
) -> None:
    """Write a folder with the old model's weights and segmenters, and a new card."""
    record = {**old.record, "run": f"{old.record['run'].removesuffix('-calibrated')}-calibrated"}
    card = {
        **(old.card or {}),
        "format_version": CARD.version,
        "calibration": calibration.as_json(),
        "recalibration": {
            "patients": after["patients"],
            "folds": FOLDS,
            "before": {name: before[name] for name in _ON_CARD},
            "after": {name: after[name] for name in _ON_CARD},
        },
    }
    networks = old.segmenters.networks if old.segmenters else ()
    files = [Path(name) for name in MODEL.files if (old.folder / name).exists()]
    files += [packed_segmenter(Path(), network.task) for network in networks]
    with atomic_folder(folder) as partial:
        for file in files:
            (partial / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(old.folder / file, partial / file)
        seen.write(partial)
        write_text(partial / "card.md", card_markdown(record, card))
        CARD.write(partial, card)
        MODEL.write(partial, record)
        _require_free(folder, old)  # Grading may have taken hours.


def _cells(scores: Mapping[str, Any]) -> dict[str, str]:
    """Format the scores that `calibrate` prints, by heading."""
    rates = scores["referral"]["graded"]
    found = {head: (rates[name]["value"], rates[name]["interval"]) for name, head in _RATES.items()}
    found |= {head: (scores[name], scores["intervals"].get(name)) for name, head in _SCORES.items()}
    return {
        heading: ("undefined" if value is None else f"{value:z.3f}")
        + (f" ({ends[0]:z.3f} to {ends[1]:z.3f})" if ends else "")
        for heading, (value, ends) in found.items()
    }
