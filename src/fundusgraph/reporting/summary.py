"""A table's headings, cells and notes, from which CSV, Markdown, LaTeX and HTML are written."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice

from fundusgraph.core.errors import FormatError
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.reporting.notes import joined, section_notes
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.plan import Row, TableSpec


@dataclass(frozen=True)
class Cell:
    """A metric's mean and sd over the splits. `mean` is None unless every split defines it."""

    mean: float | None
    sd: float | None
    best: bool
    text: str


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
    def sections(self) -> list["Table"]:
        return [self, *self.beside]


def summarise(spec: TableSpec, results: Sequence[RowResult]) -> Table:
    """Build a table from the results of `spec.all_rows`. The best scores are found by dataset."""
    remaining, sections = iter(results), []
    for part in (spec, *spec.beside):
        rivals = [result for result in results if result.row.dataset.name == part.dataset.name]
        sections.append(_section(part, [*islice(remaining, len(part.rows))], rivals))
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
    caption = f"{spec.caption} ({data})"
    return replace(sections[0], caption=caption, notes=notes, beside=tuple(sections[1:]))


def _section(spec: TableSpec, results: Sequence[RowResult], rivals: Sequence[RowResult]) -> Table:
    """One section of a table. `rivals` are all the table's rows on the same dataset."""
    _require_one_dataset(spec, rivals)
    # A row that has run fewer folds is scored on other eyes, so it cannot be the best.
    most = max(len(result.splits) for result in rivals) if rivals else 0
    eligible = [result for result in rivals if not result.folds or len(result.splits) == most]
    bests = [_best(eligible, metric) for metric in spec.columns]
    lines = [
        TableLine(
            label=_label(spec, result.row),
            marks=[result.row.name in ticked for ticked in spec.marks.values()],
            cells=[
                _cell(result, metric, best if any(result is rival for rival in eligible) else None)
                for metric, best in zip(spec.columns, bests, strict=True)
            ],
            result=result,
        )
        for result in results
    ]
    headings = ["Method", *spec.marks, *(METRICS[name].short_heading for name in spec.columns)]
    named = [(line.label.removesuffix(line.result.row.remark), line.result) for line in lines]
    notes = section_notes(spec, named)
    titles = [""] * (1 + len(spec.marks)) + [METRICS[name].group for name in spec.columns]
    groups = [(title, len(list(span))) for title, span in groupby(titles)] if any(titles) else []
    return Table(spec, spec.caption, headings, lines, notes, groups=groups)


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
