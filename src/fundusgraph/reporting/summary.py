"""A table's headings, cells and notes, from which CSV, Markdown, LaTeX and HTML are written."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice

from fundusgraph.core.errors import FormatError
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.intervals import Interval
from fundusgraph.reporting.notes import joined, section_notes
from fundusgraph.reporting.results import RowResult
from fundusgraph.reporting.significance import Statistics
from fundusgraph.study.plan import SIZE_COLUMNS, Row, TableSpec

_SIZE_HEADINGS = {"parameters": "Params", "multiply_adds": "Mult-adds"}
# By the sign of the proposed row's lead.
_SIGNIFICANCE = {0: "", 1: "▼", -1: "▲"}


@dataclass(frozen=True)
class Cell:
    """A column's mean and sd over the splits. `mean` is None unless every split defines it.

    Attributes:
        interval: The score's 95% interval as it is printed, if it has one.
        significance: ▼ or ▲ if a paired test finds the score below or above the proposed row's.
    """

    mean: float | None
    sd: float | None
    best: bool
    text: str
    interval: str = ""
    significance: str = ""


@dataclass(frozen=True)
class TableLine:
    """One model's line of a table: its label, tick marks and cells."""

    label: str
    marks: list[bool]
    cells: list[Cell]
    result: RowResult


@dataclass(frozen=True)
class Table:
    """A table's contents, or those of one of its sections.

    Attributes:
        headings: The columns' headings.
        groups: The headings above those, each with the number of columns that it spans.
        heading: The title over `lines`, if the table has titled sections.
        beside: The further sections.
    """

    spec: TableSpec
    caption: str
    headings: list[str]
    lines: list[TableLine]
    notes: list[str]
    heading: str = ""
    beside: tuple["Table", ...] = ()
    groups: list[tuple[str, int]] = field(default_factory=list)

    @property
    def stacked(self) -> bool:
        """Whether the table has so many columns that an sd must go under its mean."""
        return len(self.spec.columns) > 8

    @property
    def full_headings(self) -> list[str]:
        """Each column's heading with that of its group, for where only one row of them fits."""
        columns = (" ".join(_headings(name)).strip() for name in self.spec.columns)
        return ["Method", *self.spec.marks, *columns]

    @property
    def sections(self) -> list["Table"]:
        return [self, *self.beside]


def summarise(
    spec: TableSpec, results: Sequence[RowResult], statistics: Statistics | None = None
) -> Table:
    """Build a table from the results of `spec.all_rows`. The best scores are found by dataset.

    With `statistics`, the cells also get their intervals and significance marks.
    """
    remaining, sections = iter(results), []
    for part in (spec, *spec.beside):
        rivals = [result for result in results if result.row.dataset.name == part.dataset.name]
        section = _section(part, [*islice(remaining, len(part.rows))], rivals)
        sections.append(_with_statistics(section, spec, statistics) if statistics else section)
    places: dict[str, list[int]] = {}
    for number, section in enumerate(sections):
        for note in section.notes:
            places.setdefault(note, []).append(number)
    notes = [
        note if len(numbers) == len(sections) else f"{joined(map(_letter, numbers))} {note}"
        for note, numbers in places.items()
    ]
    if spec.beside or spec.heading:
        titles = [section.spec.heading or section.spec.dataset.title for section in sections]
        sections = [
            replace(section, heading=f"{_letter(number)} {titles[number]}")
            for number, section in enumerate(sections)
        ]
    datasets = {section.spec.dataset.name: section.spec.dataset for section in sections}.values()
    data = "; ".join(dataset.title + ", synthetic" * dataset.synthetic for dataset in datasets)
    if len(datasets) > 2:
        drawn = {dataset.synthetic for dataset in datasets}
        data = "several datasets" + f", {'some ' * (False in drawn)}synthetic" * (True in drawn)
    caption = f"{spec.caption} ({data}{', validation scores' * (spec.scored_on == 'validation')})"
    return replace(sections[0], caption=caption, notes=notes, beside=tuple(sections[1:]))


def _format_interval(interval: Interval | None) -> str:
    """A score's interval times 100, as in "78.6 to 83.9". Empty if there is none."""
    return " to ".join(f"{100 * end:z.1f}" for end in interval or ())


def _section(spec: TableSpec, results: Sequence[RowResult], rivals: Sequence[RowResult]) -> Table:
    """One section of a table. `rivals` are all the table's rows on the same dataset."""
    _require_one_dataset(spec, rivals)
    # A row that has run fewer folds is scored on other eyes, so it cannot be the best.
    most = max(len(result.splits) for result in rivals) if rivals else 0
    eligible = [result for result in rivals if not result.folds or len(result.splits) == most]
    bests = {metric: _best(eligible, metric) for metric in spec.metrics}

    def cell(result: RowResult, column: str) -> Cell:
        if column in SIZE_COLUMNS:
            return _size_cell(result, column)
        competes = any(result is rival for rival in eligible)
        return _cell(result, column, bests[column] if competes else None)

    lines = [
        TableLine(
            label=_label(spec, result.row),
            marks=[result.row.name in ticked for ticked in spec.marks.values()],
            cells=[cell(result, column) for column in spec.columns],
            result=result,
        )
        for result in results
    ]
    headings = ["Method", *spec.marks, *(_headings(name)[1] for name in spec.columns)]
    named = [(line.label.removesuffix(line.result.row.remark), line.result) for line in lines]
    notes = section_notes(spec, named)
    titles = [""] * (1 + len(spec.marks)) + [_headings(name)[0] for name in spec.columns]
    groups = [(title, len(list(span))) for title, span in groupby(titles)] if any(titles) else []
    return Table(spec, spec.caption, headings, lines, notes, groups=groups)


def _with_statistics(section: Table, whole: TableSpec, statistics: Statistics) -> Table:
    """Add the intervals and marks to a section. Its rows are tested within the `whole` table."""
    dataset = section.spec.dataset.name
    tests = {metric: statistics.paired_tests(whole, dataset, metric) for metric in whole.metrics}

    def completed(cell: Cell, row: Row, column: str) -> Cell:
        if column in SIZE_COLUMNS:
            return cell
        test, interval = tests[column].get(row.name), statistics.interval(row, column)
        significance = _SIGNIFICANCE[test.sign if test else 0]
        return replace(cell, interval=_format_interval(interval), significance=significance)

    lines = []
    for line in section.lines:
        named = zip(line.cells, whole.columns, strict=True)
        cells = [completed(cell, line.result.row, column) for cell, column in named]
        lines.append(replace(line, cells=cells))
    return replace(section, lines=lines)


def _headings(column: str) -> tuple[str, str]:
    """The heading of a column's group, which may be empty, and its own."""
    if column in SIZE_COLUMNS:
        return "", _SIZE_HEADINGS[column]
    return METRICS[column].group, METRICS[column].short_heading


def _label(spec: TableSpec, row: Row) -> str:
    return spec.labels[row.name] + row.remark if row.name in spec.labels else row.label


def _best(results: Sequence[RowResult], metric: str) -> float | None:
    """The best score as it is printed, so that ties are all bold. None with under two scores."""
    means = [result.mean_and_sd(metric)[0] for result in results]
    shown = [float(f"{100 * mean:.2f}") for mean in means if mean is not None]
    best = min if METRICS[metric].lower_is_better else max
    return best(shown) if len(shown) > 1 else None


def _cell(result: RowResult, metric: str, best: float | None) -> Cell:
    mean, sd = result.mean_and_sd(metric)
    if mean is None:
        return Cell(None, None, False, "n/a" if result.splits else "not run")
    text = f"{100 * mean:z.2f}"
    return Cell(mean, sd, float(text) == best, text if sd is None else f"{text} ± {100 * sd:.2f}")


def _size_cell(result: RowResult, name: str) -> Cell:
    """A count to three digits, as in "22.1 M"."""
    if (count := result.size(name)) is None:
        return Cell(None, None, False, "not measured" if result.splits else "not run")
    rounded = float(f"{count:.3g}")
    power = min((len(f"{rounded:.0f}") - 1) // 3, 4)
    digits = f"{rounded / 1000**power:#.3g}".removesuffix(".")
    return Cell(count, None, False, f"{digits} {' kMGT'[power]}" if power else f"{rounded:.0f}")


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
