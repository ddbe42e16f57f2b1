"""All that `fundusgraph grade` does, as one function."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.progress import say
from fundusgraph.grading.cases import GradingInputs, printable
from fundusgraph.grading.cautions import domain_shift_warning, model_warnings
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.intake import Reading, read_input
from fundusgraph.grading.output import METRICS, PAGE, VALIDATION, claim, write_tables
from fundusgraph.grading.page import write_page
from fundusgraph.grading.results import REVIEW, UNGRADABLE, Result
from fundusgraph.grading.subgroups import Groupings, read_groupings
from fundusgraph.grading.trained import open_models
from fundusgraph.grading.validation import caveats, headline, validate
from fundusgraph.grading.validation_page import MAX_MISSES, MISSES, write_validation
from fundusgraph.metrics.calibration import REVIEW_SHARE, SENSITIVITY
from fundusgraph.reporting.card import DISCLAIMER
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
    by: str | Sequence[str] = (),
    misses: int = MISSES,
    device: str = "auto",
    threads: int | None = None,
    trust: str | Sequence[str] = (),
) -> list[Result]:
    """Grade the eyes in a photograph, a folder or a table.

    Args:
        model: A model folder, several to average, or None for the grader in the package.
        source: A photograph, a folder of them, a public dataset's folder or a table.
        out: The folder for the tables and the pages. Without it, nothing is written. If the input
            has true grades, it also gets metrics.json and the report validation.html.
        sensitivity: The share of referable eyes that the referral threshold is to catch.
        review_share: The share of the validation eyes that would count as unsure.
        reading: Options for reading `source`.
        page: Whether to write index.html, which explains each grade.
        by: The table's columns by which the report breaks its scores down, such as "camera".
            "age:50,65" cuts a column of numbers into bands.
        misses: How many of the worst misses the report shows. With 0 it holds no photograph.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        threads: The number of CPU threads. The default is every core.
        trust: The modules outside fundusgraph from which a model may load its class.

    Returns:
        One result for each eye. An eye that cannot be graded has the status "ungradable".

    Example:
        for eye in grade(None, "photos", out="graded"):
            print(eye.case.id, eye.status, eye.prediction, eye.referable)
    """
    if not 0 <= misses <= MAX_MISSES:
        raise ConfigError(f"The report shows 0 to {MAX_MISSES} misses, and not {misses}.")
    model = ready_grader() if model is None else model
    folders = [model] if isinstance(model, str | PathLike) else model
    trusted = [trust] if isinstance(trust, str) else trust
    models = open_models([Path(folder) for folder in folders], trusted)
    folder = None if out is None else Path(out)
    inputs = read_input(Path(source), models[0], reading or Reading())
    groupings = read_groupings(inputs, [by] if isinstance(by, str) else by)
    grader = Grader(models, set_up_hardware(device, "float32", threads), sensitivity, review_share)
    labelled = any(case.label is not None for case in inputs.cases)
    with claim(folder, Path(source), page, labelled) if folder else nullcontext():
        warnings = [DISCLAIMER, *model_warnings(grader)]
        for line in (*warnings, *inputs.notes):
            say(printable(line))
        results = grader.grade(inputs)
        unlike = domain_shift_warning(results, models[0])
        if folder:
            _write(folder, results, inputs, grader, [*warnings, *unlike], page, groupings, misses)
        for line in (*unlike, *_summary_lines(results)):
            say(line)
    return results


def _write(
    out: Path,
    results: Sequence[Result],
    inputs: GradingInputs,
    grader: Grader,
    warnings: list[str],
    page: bool,
    groupings: Groupings | None = None,
    misses: int = MISSES,
) -> None:
    """Write the tables, any metrics and the pages, and say where they are."""
    scores = validate(results, inputs, grader.models, groupings)
    write_tables(out, results, grader, scores, page)
    say(f"The grades are in {out / 'grades.csv'}.")
    if scores:
        said = [f"Against the labels of {scores['samples']:,} eyes.", headline(scores)]
        say(" ".join([*said, *caveats(scores)]))
        write_validation(out, results, inputs, grader, scores, warnings, misses)
        say(f"The report is {out / VALIDATION}, and its numbers are in {out / METRICS}.")
    elif inputs.off_scale:
        say(
            f"Nothing is scored: {inputs.off_scale[0]!r} is no grade. Name the scale with --grades."
        )
    if page:
        write_page(out, results, inputs, grader, scores, warnings)
        say(f"Open {out / PAGE} to see why.")


def _summary_lines(results: Sequence[Result]) -> Iterator[str]:
    """Yield the counts of eyes by outcome, and why some have no grade."""
    counts = Counter(result.status for result in results)
    yield (
        f"Eyes: {len(results):,}. Referable: {sum(bool(eye.referable) for eye in results):,}. "
        f"For review: {counts[REVIEW]:,}. Without a grade: {counts[UNGRADABLE]:,}."
    )
    for result in [eye for eye in results if eye.status == UNGRADABLE][:5]:
        yield f"  {' '.join(result.notes)}"
