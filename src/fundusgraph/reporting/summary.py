"""What a table says, in no particular format."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from fundusgraph.core.errors import FormatError
from fundusgraph.reporting.generation import generation_notes, probe_note
from fundusgraph.reporting.results import NOT_RUN, SYNTHETIC_NOTICE, RowResult
from fundusgraph.study.plan import TableSpec
from fundusgraph.study.segmenters import TASKS
from fundusgraph.study.specs import BackboneSpec

HEADINGS = {
    "accuracy": "Acc.",
    "kappa": "Kappa",
    "qwk": "QWK",
    "precision_weighted": "Pre.",
    "f1_weighted": "F1",
    "f1_macro": "Macro F1",
    "specificity_weighted": "Spe.",
    "specificity_macro": "Macro Spe.",
    "auc_macro": "AUC",
}


@dataclass(frozen=True)
class Cell:
    """A metric over the splits. `mean` is None unless every split defines it."""

    mean: float | None
    sd: float | None
    best: bool
    text: str


@dataclass(frozen=True)
class Line:
    label: str
    marks: list[bool]
    cells: list[Cell]
    result: RowResult


@dataclass(frozen=True)
class Table:
    """`heading` stands over its own `lines`, and the sections `beside` it follow."""

    spec: TableSpec
    caption: str
    headings: list[str]
    lines: list[Line]
    notes: list[str]
    heading: str = ""
    beside: tuple["Table", ...] = ()

    @property
    def sections(self) -> list["Table"]:
        return [self, *self.beside]


def summarise(spec: TableSpec, results: Sequence[RowResult]) -> Table:
    """`results` are those of `spec.all_rows`. Figures are compared within a section."""
    remaining = iter(results)
    sections = [_section(it, [*islice(remaining, len(it.rows))]) for it in (spec, *spec.beside)]
    places: dict[str, list[int]] = {}
    for number, section in enumerate(sections):
        for note in section.notes:
            places.setdefault(note, []).append(number)
    notes = [
        note if len(own) == len(sections) else f"{_joined(map(_letter, own))} {note}"
        for note, own in places.items()
    ]
    if spec.beside or spec.heading:
        sections = [
            replace(it, heading=f"{_letter(n)} {it.spec.heading or it.spec.dataset.title}")
            for n, it in enumerate(sections)
        ]
    return replace(sections[0], notes=notes, beside=tuple(sections[1:]))


def _section(spec: TableSpec, results: Sequence[RowResult]) -> Table:
    _require_one_dataset(spec, results)
    columns = [_column(results, metric) for metric in spec.columns]
    lines = [
        Line(
            label=spec.labels.get(result.row.name, result.row.label),
            marks=[result.row.name in ticked for ticked in spec.marks.values()],
            cells=[column[index] for column in columns],
            result=result,
        )
        for index, result in enumerate(results)
    ]
    data = f"{spec.dataset.title}, synthetic" if spec.dataset.synthetic else spec.dataset.title
    headings = ["Method", *spec.marks, *(HEADINGS[metric] for metric in spec.columns)]
    return Table(spec, f"{spec.caption} ({data})", headings, lines, _notes(spec, lines))


def describe_weights(backbone: BackboneSpec) -> str:
    file = backbone.weights_file
    return f"weights from {file.name}" if file else f"{backbone.weights} weights"


def _column(results: Sequence[RowResult], metric: str) -> list[Cell]:
    figures = [_mean_and_sd(result, metric) for result in results]
    # Compared as printed, so that equal figures are both bold.
    shown = [None if mean is None else f"{100 * mean:.2f}" for mean, _ in figures]
    rivals = [float(text) for text in shown if text is not None]
    cells = []
    for result, (mean, sd), text in zip(results, figures, shown, strict=True):
        best = text is not None and len(rivals) > 1 and float(text) == max(rivals)
        if text is None:
            text = "n/a" if result.splits else "not run"
        cells.append(Cell(mean, sd, best, text if sd is None else f"{text} ± {100 * sd:.2f}"))
    return cells


def _mean_and_sd(result: RowResult, metric: str) -> tuple[float | None, float | None]:
    scores = [run.predictions.test.scores.summary[metric] for run in result.splits.values()]
    values = [value for value in scores if value is not None]
    if not values or len(values) < len(scores):
        return None, None
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


def _require_one_dataset(spec: TableSpec, results: Sequence[RowResult]) -> None:
    versions = {
        run.predictions.record["dataset_checksum"]: run.run.id
        for result in results
        for run in result.splits.values()
    }
    if len(versions) > 1:
        raise FormatError(
            f"Table '{spec.id}': {' and '.join(versions.values())} rest on different versions "
            "of the data. Run the workflow without from_predictions."
        )


def _notes(spec: TableSpec, lines: Sequence[Line]) -> list[str]:
    notes = [SYNTHETIC_NOTICE] if spec.dataset.synthetic else []
    if run := [line for line in lines if line.result.splits]:
        notes += [
            _data_note(spec, run[0].result),
            *_protocol_notes(run[0].result),
            *_network_notes(run),
            *_findings_notes(run),
        ]
    for line in run:
        splits = line.result.splits.values()
        if line.result.picks_view:
            views = _joined(result.run.views[0] + 1 for result in splits)
            notes.append(f"{line.label}: view chosen on validation data, by split: {views}.")
        if line.result.stale:
            notes.append(f"{line.label}: STALE, as the model's code has changed since training.")
    if absent := [line.label for line in lines if not line.result.splits]:
        notes.append(f"Not run: {_joined(absent)} ({NOT_RUN}).")
    if generated := spec.dataset.generated:
        notes += generation_notes(generated)
        if generated.probe:
            notes += [probe_note(line.label, line.result) for line in run]
    if spec.dataset.caveat:
        notes.append(spec.dataset.caveat)
    if spec.dataset.credit:
        notes.append(f"Data: {spec.dataset.credit}")
    return notes


def _data_note(spec: TableSpec, result: RowResult) -> str:
    tests = [run.predictions.test for run in result.splits.values()]
    eyes = " or ".join(f"{size:,}" for size in sorted({len(test.ids) for test in tests}))
    numbers = _joined(result.splits)
    over = (
        f"mean ± sd over {len(tests)} splits ({numbers})" if tests[1:] else f"split {numbers} only"
    )
    note = f"Test set of {eyes} eyes; figures times 100; {over}."
    if lacking := sorted(
        {g for t in tests for g, n in enumerate(t.scores.confusion.sum(1)) if not n}
    ):
        note += f" A test set lacks grade {_joined(lacking)}; macro means cover the defined grades."
    if any(metric.endswith("_weighted") for metric in spec.columns):
        weighted = _joined(HEADINGS[m] for m in spec.columns if m.endswith("_weighted"))
        note += f" Weighted by each grade's count: {weighted.removesuffix('.')}."
    return note


def _protocol_notes(result: RowResult) -> list[str]:
    """What a reader would not assume."""
    split = result.first.run.split
    notes = []
    if split.protocol.by != "patient":
        notes.append("Split by photograph, so a patient's two eyes can lie on both sides.")
    if not result.first.predictions.validation.ids:
        notes.append("No validation data: each run keeps its last epoch.")
    if options := split.dataset.options.items():
        said = (f"{key}: {getattr(value, 'name', value)}" for key, value in options)
        notes.append(f"The dataset's options are {_joined(said)}.")
    return notes


def _network_notes(lines: Sequence[Line]) -> list[str]:
    users: dict[str, list[str]] = {}
    for line in lines:
        recipe = line.result.first.run.recipe
        network = (
            f"{recipe.backbone.name}, {describe_weights(recipe.backbone)}, "
            f"{recipe.preparation.size} px, {recipe.epochs} epochs"
        )
        users.setdefault(network, []).append(line.label)
    return [
        f"Backbone{f' of {_joined(labels)}' if len(users) > 1 else ''}: {network}."
        for network, labels in users.items()
    ]


def _findings_notes(lines: Sequence[Line]) -> list[str]:
    users: dict[str, list[str]] = {}
    for line in lines:
        if findings := line.result.first.predictions.record.get("findings"):
            sources = (f"{task}: {findings['sources'].get(task, 'none')}" for task in TASKS)
            users.setdefault("; ".join(sources), []).append(line.label)
    return [
        f"Segmenters{f' of {_joined(labels)}' if len(users) > 1 else ''} for {sources}."
        for sources, labels in users.items()
    ]


def _letter(section: int) -> str:
    return f"({chr(ord('a') + section)})"


def _joined(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
