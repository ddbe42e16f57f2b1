"""The plan as plain data, which is also what `--json` prints."""

import shlex
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from fundusgraph.core.formats import PREDICTIONS, Record
from fundusgraph.planning.budget import changed_options, fit_budget
from fundusgraph.planning.costs import Costs
from fundusgraph.planning.networks import Network
from fundusgraph.study.availability import Availability
from fundusgraph.study.measurements import minutes_for
from fundusgraph.study.plan import Absence, FigureSpec, Row, Study, TableSpec, runs_of
from fundusgraph.study.rows import UNTRAINED


def make_plan(
    costs: Costs, to_fetch: Iterable[Absence] | None, budget_hours: float | None = None
) -> Record:
    """Describe a whole study's runs, missing inputs, disk space and hours, and what fits a budget.

    `to_fetch` lists the pretrained weights to download, or is None if they could not be looked for.
    """
    study = costs.study
    assert study.settings
    availability = Availability(study.settings, study.layout)
    shortfalls = list(filter(None, map(costs.counts.shortfall, study.photographed.values())))
    stopped = {shortfall.name for shortfall in shortfalls if shortfall.stops}

    def lack_of(row: Row) -> str:
        short = sorted(stopped & costs.titles(runs_of([row])))
        return availability.of_row(row) or (f"{short[0]} is mostly absent" if short else "")

    absent = {(row.dataset.name, row.name): lack_of(row) for row in study.rows}

    def progress_of(rows: Sequence[Row]) -> Record:
        waiting = [row for row in rows if absent[row.dataset.name, row.name]]
        done = _done(study, rows)
        return {
            "runs": len(runs_of(rows)),
            "done": len(done),
            "waiting": len(runs_of(waiting).keys() - done),
            "rows": [
                {
                    "name": row.name,
                    "dataset": row.dataset.name,
                    "runs": list(runs_of([row])),
                    "done": len(_done(study, [row])),
                    "lacks": absent[row.dataset.name, row.name] or None,
                }
                for row in rows
            ],
        }

    def cost_of(output: TableSpec | FigureSpec) -> Record:
        needs = costs.of_output(output)
        size = sum(costs.disk(needs).values())
        return {**progress_of(output.all_rows), "hours": costs.hours(needs), "bytes": size}

    for figure in study.figures.values():
        for use in figure.pictured:
            availability.of_dataset(use.dataset)
    fetched = None if to_fetch is None else {absence.name: asdict(absence) for absence in to_fetch}
    longest = costs.longest_job(costs.everything)
    return {
        "study": study.name,
        "synthetic": study.synthetic,
        **{key: value for key, value in progress_of(study.rows).items() if key != "rows"},
        "segmenters": len(study.segmenters),
        "generators": len(study.generators),
        "tables": {name: cost_of(table) for name, table in study.tables.items()},
        "figures": {name: cost_of(figure) for name, figure in study.figures.items()},
        "absent": list(map(asdict, availability.absences.values())),
        "mostly_absent": list(map(asdict, shortfalls)),
        "without_pretraining": [
            {"name": row.label, "cure": row.obtain_weights}
            for row in {row.name: row for row in study.rows}.values()
            if row.obtain_weights and UNTRAINED in row.departures and "tiny" not in row.departures
        ],
        "weights_to_fetch": None if fetched is None else list(fetched.values()),
        "disk": costs.disk(costs.everything),
        "free_bytes": shutil.disk_usage(_existing(study.layout.root)).free,
        "unknown_sizes": sorted(costs.counts.unknown),
        "networks": [_cost(costs, network) for network in costs.networks],
        "longest_job": {
            "hours": longest,
            "limit_minutes": study.resources.longest_minutes,
            "attempts": -(-minutes_for(longest) // study.resources.longest_minutes),
        },
        "measure_with": shlex.join(
            ["fundusgraph", "plan", *changed_options(study.settings), "--measure"]
        ),
        "budget": fit_budget(costs, budget_hours, stopped) if budget_hours else None,
    }


def _done(study: Study, rows: Iterable[Row]) -> set[str]:
    """The ids of the rows' runs that have predictions."""
    folders = {name: study.layout.predictions(run) for name, run in runs_of(rows).items()}
    return {name for name, folder in folders.items() if PREDICTIONS.path(folder).exists()}


def _cost(costs: Costs, network: Network) -> Record:
    """A network's stored size, and if it has been profiled, its hours and memory."""
    measured = costs.measurements[network.id]
    return {
        "label": network.label,
        "unfinished": network.unfinished,
        "stored_bytes": costs.stored_bytes[network.id],
        "hours": network.work.hours(measured),
        **{key: measured.get(key) for key in ("peak_bytes", "at_once", "hardware", "failure")},
    }


def _existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
