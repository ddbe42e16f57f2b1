"""What a table says, in no particular format."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from fundusgraph.core.errors import FormatError
from fundusgraph.metrics.screening import LOWER_IS_BETTER
from fundusgraph.reporting.headings import HEADINGS as HEADINGS
from fundusgraph.reporting.headings import groups, short_heading
from fundusgraph.reporting.headings import heading as heading
from fundusgraph.reporting.notes import describe_weights as describe_weights
from fundusgraph.reporting.notes import joined, section_notes
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.plan import Row, TableSpec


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
    """`heading` stands over its own `lines`, and the sections `beside` it follow.

    `groups` stand over the `headings`, each with the number that it spans.
    """

    spec: TableSpec
    caption: str
    headings: list[str]
    lines: list[Line]
    notes: list[str]
    heading: str = ""
    beside: tuple["Table", ...] = ()
    groups: list[tuple[str, int]] = field(default_factory=list)

    @property
    def stacked(self) -> bool:
        """Whether it has so many columns that an sd must go under its mean."""
        return len(self.spec.columns) > 8

    @property
    def sections(self) -> list["Table"]:
        return [self, *self.beside]


def summarise(spec: TableSpec, results: Sequence[RowResult]) -> Table:
    """`results` are those of `spec.all_rows`. Figures are compared within a dataset."""
    remaining, sections = iter(results), []
    for own in (spec, *spec.beside):
        rivals = [result for result in results if result.row.dataset.name == own.dataset.name]
        sections.append(_section(own, [*islice(remaining, len(own.rows))], rivals))
    places: dict[str, list[int]] = {}
    for number, section in enumerate(sections):
        for note in section.notes:
            places.setdefault(note, []).append(number)
    notes = [
        note if len(own) == len(sections) else f"{joined(map(_letter, own))} {note}"
        for note, own in places.items()
    ]
    if spec.beside or spec.heading:
        sections = [
            replace(it, heading=f"{_letter(n)} {it.spec.heading or it.spec.dataset.title}")
            for n, it in enumerate(sections)
        ]
    datasets = {it.spec.dataset.name: it.spec.dataset for it in sections}.values()
    data = "; ".join(it.title + ", synthetic" * it.synthetic for it in datasets)
    if len(datasets) > 2:
        drawn = {it.synthetic for it in datasets}
        data = "several datasets" + f", {'some ' * (False in drawn)}synthetic" * (True in drawn)
    caption = f"{spec.caption} ({data})"
    return replace(sections[0], caption=caption, notes=notes, beside=tuple(sections[1:]))


def _section(spec: TableSpec, results: Sequence[RowResult], rivals: Sequence[RowResult]) -> Table:
    _require_one_dataset(spec, rivals)
    # A row that has run fewer folds is scored on other eyes, so it cannot be the best.
    most = max(len(result.splits) for result in rivals) if rivals else 0
    alike = [result for result in rivals if not result.folds or len(result.splits) == most]
    bests = [_best(alike, metric) for metric in spec.columns]
    lines = [
        Line(
            label=_label(spec, result.row),
            marks=[result.row.name in ticked for ticked in spec.marks.values()],
            cells=[
                _cell(result, metric, best if any(result is it for it in alike) else None)
                for metric, best in zip(spec.columns, bests, strict=True)
            ],
            result=result,
        )
        for result in results
    ]
    headings = ["Method", *spec.marks, *map(short_heading, spec.columns)]
    named = [(line.label.removesuffix(line.result.row.remark), line.result) for line in lines]
    notes = section_notes(spec, named)
    upper = groups(1 + len(spec.marks), spec.columns)
    return Table(spec, spec.caption, headings, lines, notes, groups=upper)


def _label(spec: TableSpec, row: Row) -> str:
    return spec.labels[row.name] + row.remark if row.name in spec.labels else row.label


def _best(results: Sequence[RowResult], metric: str) -> float | None:
    """As printed, so that equal figures are both bold. None if there is nothing to compare."""
    means = [result.mean_and_sd(metric)[0] for result in results]
    shown = [float(f"{100 * mean:.2f}") for mean in means if mean is not None]
    best = min if metric in LOWER_IS_BETTER else max
    return best(shown) if len(shown) > 1 else None


def _cell(result: RowResult, metric: str, best: float | None) -> Cell:
    mean, sd = result.mean_and_sd(metric)
    if mean is None:
        return Cell(None, None, False, "n/a" if result.splits else "not run")
    text = f"{100 * mean:z.2f}"
    return Cell(mean, sd, float(text) == best, text if sd is None else f"{text} ± {100 * sd:.2f}")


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


def _letter(section: int) -> str:
    return f"({chr(ord('a') + section)})"
