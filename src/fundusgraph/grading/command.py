"""All that `fundusgraph grade` does, as one function."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

from fundusgraph.core.progress import say
from fundusgraph.grading.cases import Intake, printable
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.intake import Reading, read_input
from fundusgraph.grading.output import METRICS, PAGE, claim, write_tables
from fundusgraph.grading.page import write_page
from fundusgraph.grading.results import REVIEW, UNGRADABLE, Result
from fundusgraph.grading.trained import Trained, open_models
from fundusgraph.grading.validation import caveats, validate
from fundusgraph.metrics.calibration import REVIEW_SHARE, SENSITIVITY
from fundusgraph.reporting.card import DISCLAIMER, SYNTHETIC_MODEL, describe_scores
from fundusgraph.study.ready import ready_grader
from fundusgraph.training.hardware import set_up_hardware

Place = str | PathLike[str]


def grade(
    model: Place | Sequence[Place] | None,
    source: Place,
    out: Place | None = None,
    *,
    sensitivity: float = SENSITIVITY,
    review_share: float = REVIEW_SHARE,
    reading: Reading | None = None,
    page: bool = True,
    device: str = "auto",
    threads: int | None = None,
    trust: str | Sequence[str] = (),
) -> list[Result]:
    """Grade a photograph, a folder or a table with one model folder, or with the mean of several.

    A `model` of None is the one that comes with the package. Nothing is written without `out`.
    An eye that cannot be graded is a result, and no error. A model whose class is not shipped
    loads only if `trust` names its module.
    """
    model = ready_grader() if model is None else model
    folders = [model] if isinstance(model, str | PathLike) else model
    trusted = [trust] if isinstance(trust, str) else trust
    models = open_models([Path(folder) for folder in folders], trusted)
    folder = None if out is None else Path(out)
    intake = read_input(Path(source), models[0], reading or Reading())
    grader = Grader(models, set_up_hardware(device, "float32", threads), sensitivity, review_share)
    labelled = any(it.label is not None for it in intake.cases)
    with claim(folder, Path(source), page, labelled) if folder else nullcontext():
        warnings = _warnings(models, grader)
        for line in (*warnings, *intake.notes):
            say(printable(line))
        results = grader.grade(intake)
        unlike = _unlike_training(results, models[0])
        if folder:
            _write(folder, results, intake, grader, [*warnings, *unlike], page)
        for line in (*unlike, *_outcome(results)):
            say(line)
    return results


def _unlike_training(results: Sequence[Result], model: Trained) -> list[str]:
    traits = [it.traits for result in results for it in result.shown if it.traits]
    remark = model.appearance and model.appearance.remark_on(traits)
    return [remark] if remark else []


def _write(
    out: Path,
    results: Sequence[Result],
    intake: Intake,
    grader: Grader,
    warnings: list[str],
    page: bool,
) -> None:
    scores = validate(results, intake, grader.models)
    write_tables(out, results, grader, scores, page)
    say(f"The grades are in {out / 'grades.csv'}.")
    if scores:
        said = [f"Against the labels of {scores['samples']:,} eyes.", describe_scores(scores)]
        say(" ".join([*said, *caveats(scores), f"The rest is in {out / METRICS}."]))
    elif intake.off_scale:
        say(
            f"Nothing is scored: {intake.off_scale[0]!r} is no grade. Name the scale with --grades."
        )
    if page:
        write_page(out, results, intake, grader, scores, warnings)
        say(f"Open {out / PAGE} to see why.")


def _warnings(models: Sequence[Trained], grader: Grader) -> list[str]:
    applying = {
        DISCLAIMER: True,
        SYNTHETIC_MODEL: any(it.record["synthetic"] for it in models),
        "The probabilities are not calibrated: a model had no validation eyes, or has no card.": (
            not all(it.calibration.confidences for it in models)
        ),
        "No referral threshold is known, so an eye is referable by its grade alone.": (
            grader.rules.threshold is None
        ),
        "This model lets the eyes that it grades together change each other's grades.": (
            grader.networks[0].reads_batch
        ),
    }
    warnings = [text for text, applies in applying.items() if applies]
    fewest = min(len(it.calibration.referable) for it in models)
    if fewest and fewest / (fewest + 1) < grader.sensitivity:
        warnings.append(
            f"{fewest:,} referable validation eyes can fix a threshold for a sensitivity of "
            f"{fewest / (fewest + 1):.1%} at most, and not for {grader.sensitivity:.1%}."
        )
    return warnings


def _outcome(results: Sequence[Result]) -> Iterator[str]:
    counts = Counter(result.status for result in results)
    yield (
        f"Eyes: {len(results):,}. Referable: {sum(bool(it.referable) for it in results):,}. "
        f"For review: {counts[REVIEW]:,}. Without a grade: {counts[UNGRADABLE]:,}."
    )
    for result in [it for it in results if it.status == UNGRADABLE][:5]:
        yield f"  {' '.join(result.notes)}"
