"""Choosing the tables, rows and splits of a study that fit a number of hours."""

import math
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from fundusgraph.core.formats import Record
from fundusgraph.planning.costs import Costs
from fundusgraph.study.plan import FigureSpec, Row, Study, TableSpec, runs_of
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from fundusgraph.study.specs import RunSpec

# Each paper's main comparison and ablation, as in the study paper_main. They are chosen first.
MAIN_TABLES = ("mvgfdr_table4", "mvgfdr_table7", "paragraph_table1", "paragraph_table2")
# The share of a budget that is kept for what no measurement covers, such as checkpoints.
RESERVE = 0.1


@dataclass(frozen=True)
class Selection:
    """The workflow's settings that narrow a study. A row's name holds in every chosen output."""

    splits: tuple[int, ...]
    tables: tuple[str, ...] = ()
    figures: tuple[str, ...] = ()
    rows: frozenset[str] = frozenset()

    def adding(self, output: TableSpec | FigureSpec, rows: Iterable[Row]) -> "Selection":
        """Return it with a table or a figure, and these of its rows."""
        names = self.rows | {part.name for row in rows for part in (row, row.source) if part}
        if isinstance(output, TableSpec):
            return replace(self, tables=tuple(dict.fromkeys([*self.tables, output.id])), rows=names)
        return replace(self, figures=(*self.figures, output.id), rows=names)


def fit_budget(costs: Costs, hours: float, stopped: set[str]) -> Record:
    """Describe the largest part of a study that fits `hours` on one device.

    Args:
        costs: The costs of the whole study, with the rows that it would skip.
        hours: The budget.
        stopped: The titles of the datasets that are there, and too incomplete to be used.
    """
    study = costs.study
    assert study.settings
    planned = load_study(study.settings).runs
    blocked = {name for name in planned if costs.titles([name]) & stopped}
    # With nothing to train on, the question is what would fit once the data has come.
    supposed = bool(study.runs) and not planned.keys() - blocked
    chooser = _Chooser(costs, study.runs if supposed else planned, () if supposed else blocked)
    chosen = chooser.choose(hours * (1 - RESERVE))
    runs = chooser.runs(chosen)
    tasks, outputs = costs.of_runs(runs), chooser.outputs(chosen)
    rows = [row for output in outputs for row in output.all_rows if row.name in chosen.rows]
    settings = _narrowed(study, chosen, outputs)
    return {
        "hours": hours,
        "supposes_data": supposed,
        "unmeasured_runs": sum(
            costs.hours(costs.of_runs([name])) is None for name in chooser.usable
        ),
        "least_hours": chooser.least_hours(),
        "fits": {
            "hours": costs.hours(tasks),
            "longest_job_hours": costs.longest_job(tasks),
            "bytes": sum(costs.disk(tasks).values()),
            "hardware": costs.hardware(tasks),
            "runs": sorted(runs),
            "splits": list(chosen.splits),
            "outputs": {
                output.id: [chooser.filled_rows(chosen, output), len(output.all_rows)]
                for output in outputs
            },
            "rows": list(dict.fromkeys(row.name for row in rows)),
            "command": workflow_command(settings),
        }
        if runs
        else None,
    }


def workflow_command(settings: Settings) -> str:
    """The command that runs the study with these settings on one machine."""
    pairs = (option.removeprefix("--").partition("=") for option in changed_options(settings))
    config = [
        value if name == "set" else f"{name.replace('-', '_')}={value}"
        for name, _, value in pairs
        if name != "config-dir"
    ]
    return shlex.join(["snakemake", "--cores", "all", "--config", *config])


def changed_options(settings: Settings) -> list[str]:
    """The options that name the study, and what else differs from config/config.yaml."""
    usual = Settings.load({}).as_arguments()
    options = [*settings.as_arguments(), *settings.selection_arguments()]
    return [option for option in options if option not in usual or option.startswith("--study=")]


class _Chooser:
    """Fills a budget: with as many rows as fit one split, and then with more splits.

    The workflow would plan the runs in `planned`, and fail at those that are `blocked`.
    """

    def __init__(
        self, costs: Costs, planned: Mapping[str, RunSpec], blocked: Collection[str]
    ) -> None:
        self._costs, self._study, self._blocked = costs, costs.study, {*blocked}
        self.usable = planned.keys() - self._blocked
        self._runs = {_key(row): runs_of([row]) for row in self._study.rows}
        self._runs = {
            key: runs for key, runs in self._runs.items() if runs.keys() <= planned.keys()
        }
        self._splits = tuple(sorted({run.split.number for run in self._study.runs.values()}))

    def choose(self, hours: float) -> Selection:
        """Take the main tables, then the other tables, then the figures, and then more splits."""
        tables, chosen = self._study.tables.values(), Selection(self._splits[:1])
        for main in (True, False):
            group = [table for table in tables if (table.id in MAIN_TABLES) == main]
            chosen = self._add_whole(chosen, group, hours)
            for table in group:
                if table.id not in chosen.tables:
                    chosen = self._add_part(chosen, table, hours)
        chosen = self._add_whole(chosen, self._study.figures.values(), hours)
        for count in range(len(self._splits), 1, -1):
            if self._hours(more := replace(chosen, splits=self._splits[:count])) <= hours:
                return more
        return chosen

    def least_hours(self) -> float | None:
        """The smallest budget in which one row of a table fits, if any row's hours are known."""
        empty = Selection(self._splits[:1])
        each = [
            self._hours(empty.adding(table, [row]))
            for table in self._study.tables.values()
            for row in self._usable_rows(table)
        ]
        least = min(each, default=math.inf)
        return least / (1 - RESERVE) if least < math.inf else None

    def outputs(self, chosen: Selection) -> list[TableSpec | FigureSpec]:
        """The chosen tables and figures, in the study's order."""
        tables = [table for name, table in self._study.tables.items() if name in chosen.tables]
        return [*tables, *(self._study.figures[name] for name in chosen.figures)]

    def runs(self, chosen: Selection) -> dict[str, RunSpec]:
        """The runs that the workflow would plan with these settings."""
        shown = (row for output in self.outputs(chosen) for row in output.all_rows)
        return {
            name: run
            for row in shown
            for part in (row.source, row)
            if part and part.name in chosen.rows
            for name, run in self._runs.get(_key(part), {}).items()
            if run.split.number in chosen.splits
        }

    def filled_rows(self, chosen: Selection, output: TableSpec | FigureSpec) -> int:
        """The number of an output's rows that get runs."""
        return sum(row.name in chosen.rows for row in self._usable_rows(output))

    def _hours(self, chosen: Selection) -> float:
        """The hours of a selection. What is unmeasured or would fail fits no budget."""
        runs = self.runs(chosen)
        hours = self._costs.hours(self._costs.of_runs(runs))
        return math.inf if hours is None or self._blocked & runs.keys() else hours

    def _usable_rows(self, output: TableSpec | FigureSpec) -> list[Row]:
        rows = (row for row in output.all_rows if self._runs.get(_key(row)))
        return [row for row in rows if self._runs[_key(row)].keys() <= self.usable]

    def _add_whole(
        self, chosen: Selection, outputs: Iterable[TableSpec | FigureSpec], hours: float
    ) -> Selection:
        """Add outputs with all their usable rows, each time the one that adds the fewest hours."""
        left = list(outputs)
        while left:
            options = [chosen.adding(output, self._usable_rows(output)) for output in left]
            best = min(range(len(left)), key=lambda index: self._hours(options[index]))
            if self._hours(options[best]) > hours:
                break
            if self._shows_something(left.pop(best), options[best]):
                chosen = options[best]
        return chosen

    def _shows_something(self, output: TableSpec | FigureSpec, chosen: Selection) -> bool:
        """Whether the output would be filled, from no other datasets than the chosen runs'."""
        pictured = output.pictured if isinstance(output, FigureSpec) else ()
        used = {run.dataset.id for run in self.runs(chosen).values()}
        has_content = bool(self._usable_rows(output) if output.all_rows else pictured)
        return has_content and all(use.dataset.id in used for use in pictured)

    def _add_part(self, chosen: Selection, table: TableSpec, hours: float) -> Selection:
        """Add a table's proposed row and its cheapest rivals, if a comparison fits."""
        rows, trial, added = self._usable_rows(table), chosen, set()
        rows.sort(key=lambda row: self._hours(chosen.adding(table, [row])))
        for row in sorted(rows, key=lambda row: row.name != table.proposed):
            if self._hours(more := trial.adding(table, [row])) <= hours:
                trial = more
                added.add(row.name)
        compares = len(added) > 1 and (table.proposed is None or table.proposed in added)
        # A lone row is no comparison, and is taken only where nothing else fits.
        return trial if compares or not chosen.tables else chosen


def _key(row: Row) -> tuple[str, str]:
    return row.dataset.name, row.name


def _narrowed(study: Study, chosen: Selection, outputs: list[TableSpec | FigureSpec]) -> Settings:
    """The study's settings, with those of the selection that leave anything out."""
    settings = study.settings
    assert settings
    if len(outputs) < len(study.tables) + len(study.figures):
        tables = tuple(name for name in study.tables if name in chosen.tables)
        settings = replace(settings, tables=tables, figures=chosen.figures)
    shown = [part for output in outputs for row in output.all_rows for part in (row.source, row)]
    # Naming a table also asks for its rows that are run only on request.
    names = dict.fromkeys(
        row.name for row in shown if row and (row.runs or settings.tables or settings.figures)
    )
    if settings.rows or names.keys() - chosen.rows:
        settings = replace(settings, rows=tuple(name for name in names if name in chosen.rows))
    if any(run.split.number not in chosen.splits for run in study.runs.values()):
        settings = replace(settings, splits=chosen.splits)
    return settings
