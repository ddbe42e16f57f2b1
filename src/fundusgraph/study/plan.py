"""A resolved study: its tables and figures, and the runs that their rows need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import DatasetSpec, RunSpec, SplitProtocol


@dataclass(frozen=True)
class Row:
    """A model variant on a dataset.

    `runs` maps each split to its candidates: one run, or one for each view, of which validation
    data picks the best. It is empty if the `rows` setting leaves this row out.
    """

    name: str
    label: str
    dataset: DatasetSpec
    runs: Mapping[int, tuple[RunSpec, ...]]


@dataclass(frozen=True)
class TableSpec:
    """`marks` maps the heading of a tick column to the rows that it ticks."""

    id: str
    caption: str
    dataset: DatasetSpec
    rows: tuple[Row, ...]
    columns: tuple[str, ...]
    marks: Mapping[str, tuple[str, ...]]
    labels: Mapping[str, str]


@dataclass(frozen=True)
class FigureSpec:
    id: str
    kind: str
    caption: str
    dataset: DatasetSpec
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class Compute:
    """How the work is run. None of it enters a run's id. No `threads` means every core."""

    runs_per_job: int = 1
    threads: int | None = None
    device: str = "auto"
    precision: str = "auto"


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    layout: Layout
    compute: Compute
    tables: Mapping[str, TableSpec]
    figures: Mapping[str, FigureSpec]
    download: bool = True

    @property
    def rows(self) -> list[Row]:
        """Every row once, however many tables and figures show it."""
        shown = [row for table in self.tables.values() for row in table.rows]
        shown += [row for figure in self.figures.values() for row in figure.rows]
        return list({(row.dataset.name, row.name): row for row in shown}.values())

    @property
    def runs(self) -> dict[str, RunSpec]:
        return runs_of(self.rows)

    @property
    def datasets(self) -> dict[str, DatasetSpec]:
        return {row.dataset.id: row.dataset for row in self.rows if row.runs}

    def protocol(self, dataset: DatasetSpec) -> SplitProtocol:
        rows = [row for row in self.rows if row.dataset.name == dataset.name and row.runs]
        return next(iter(rows[0].runs.values()))[0].split.protocol

    @property
    def synthetic(self) -> bool:
        return any(dataset.synthetic for dataset in self.datasets.values())


def runs_of(rows: Iterable[Row]) -> dict[str, RunSpec]:
    """The distinct runs behind these rows by id, a split at a time."""
    runs = [run for row in rows for candidates in row.runs.values() for run in candidates]
    return {run.id: run for run in sorted(runs, key=lambda run: run.split.number)}
