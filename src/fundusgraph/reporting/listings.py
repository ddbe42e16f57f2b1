"""The study in long form: every score, and the run behind every row."""

from collections.abc import Sequence
from pathlib import Path

from fundusgraph.core.csvfile import write_csv
from fundusgraph.reporting.results import RowResult


def write_metrics(path: Path, results: Sequence[RowResult]) -> None:
    rows = (
        (result.row.dataset.name, run.predictions.record["test_dataset"], result.row.name, n, *item)
        for result in results
        for n, run in result.splits.items()
        for item in run.predictions.test.scores.flat().items()
    )
    write_csv(path, ("dataset", "test_dataset", "model", "split", "metric", "value"), rows)


def write_runs(path: Path, results: Sequence[RowResult]) -> None:
    rows = (
        (
            result.row.dataset.name,
            result.row.dataset.synthetic,
            result.row.name,
            number,
            " ".join(str(view + 1) for view in run.run.views),
            run.predictions.record["model"]["epoch"],
            run.stale,
            run.run.id,
        )
        for result in results
        for number, run in result.splits.items()
    )
    header = ("dataset", "synthetic", "model", "split", "views", "epoch", "stale", "run")
    write_csv(path, header, rows)
