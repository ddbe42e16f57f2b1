"""An interval for each cell of the tables, and the proposed row's test against each other row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.csvfile import write_csv
from fundusgraph.metrics.bootstrap import Draws, cohort_id, resample, weighted_scores
from fundusgraph.metrics.calibration import Floats
from fundusgraph.metrics.intervals import bounds, patients_behind
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.metrics.screening import UNTESTED
from fundusgraph.metrics.uncertainty import (
    LEVEL,
    Estimate,
    Interval,
    estimate,
    estimate_out_of_fold,
    holm,
)
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.plan import Row, TableSpec

# The papers' claims rest on these, so they are resampled whether or not a table shows them.
CLAIMED_METRICS = ("accuracy", "qwk")

Key = tuple[str, str]


@dataclass(frozen=True)
class Comparison:
    """The proposed row less another, over the `splits` that both have.

    `adjusted` is Holm's p. It is None, like `estimate`, where no test can be made.
    """

    difference: float
    splits: int
    estimate: Estimate | None
    adjusted: float | None = None

    @property
    def sign(self) -> int:
        """1 if the proposed row is shown to be higher, -1 if lower, and otherwise 0."""
        found = self.adjusted is not None and self.adjusted <= LEVEL
        return int(np.sign(self.difference)) if found else 0


def tested_metrics(table: TableSpec) -> list[str]:
    """Its columns, and beside QWK the log loss, which sees gains that change no grade."""
    return list(dict.fromkeys([*table.columns, *["log_loss"] * ("qwk" in table.columns)]))


class Statistics:
    """Resamples every row of `tables` once. `results` must include theirs."""

    def __init__(self, tables: Iterable[TableSpec], results: Sequence[RowResult]) -> None:
        self._tables = list(tables)
        self._results = {_key(result.row): result for result in results}
        wanted: dict[Key, set[str]] = defaultdict(lambda: set(CLAIMED_METRICS))
        for table in self._tables:
            for row in table.all_rows:
                wanted[_key(row)].update(tested_metrics(table))
        self._wanted = wanted
        self._cohorts = {
            (key, number): cohort_id(self._test(key, number))
            for key in wanted
            for number in self._results[key].splits
        }
        batches = defaultdict(list)
        for (key, number), cohort in self._cohorts.items():
            if not self._results[key].folds:
                batches[key[0], cohort, frozenset(wanted[key])].append((key, number))
        self._pooled: dict[tuple[Key, tuple[int, ...]], tuple[Draws, dict[str, Floats]]] = {}
        self._draws: dict[tuple[Key, int], Draws] = {}
        for (_, _, metrics), runs in batches.items():
            tests = [self._test(*run) for run in runs]
            self._draws.update(zip(runs, resample(tests, metrics), strict=True))

    def result(self, row: Row) -> RowResult:
        return self._results[_key(row)]

    def interval(self, row: Row, metric: str) -> Interval | None:
        numbers = list(self.result(row).splits)
        if not (values := self.result(row).values(metric, numbers)):
            return None
        found = self._estimate(values, row, None, metric, numbers)
        return found.interval_within(*bounds(metric)) if found else None

    def comparisons(self, table: TableSpec, dataset: str, metric: str) -> dict[str, Comparison]:
        """By the other row's name. They are one family for Holm's correction."""
        rows = {row.name: row for row in table.all_rows if row.dataset.name == dataset}
        if table.proposed not in rows or metric in UNTESTED:
            return {}
        proposed = rows.pop(table.proposed)
        found = {
            name: it for name, row in rows.items() if (it := self._compare(proposed, row, metric))
        }
        adjusted = holm({name: it.estimate.p for name, it in found.items() if it.estimate})
        return {name: replace(it, adjusted=adjusted.get(name)) for name, it in found.items()}

    def write(self, path: Path) -> None:
        cell = ("table", "dataset", "synthetic", "model", "metric", "splits", "mean", "low", "high")
        difference = ("difference", "difference_low", "difference_high")
        test = ("proposed", "paired_splits", *difference, "p", "p_holm", "detectable")
        header = (*cell, *test, "out_of_fold")
        write_csv(path, header, (line for it in self._tables for line in self._lines(it)))

    def _lines(self, table: TableSpec) -> Iterator[Sequence[object]]:
        rows = {_key(row): row for row in table.all_rows if self.result(row).splits}
        datasets = {dataset for dataset, _ in rows}
        metrics = tested_metrics(table)
        tests = {(it, m): self.comparisons(table, it, m) for it in datasets for m in metrics}
        for (dataset, name), row in rows.items():
            result = self.result(row)
            for metric in metrics:
                about = table.id, dataset, row.dataset.synthetic, name, metric
                mean, _ = result.mean_and_sd(metric)
                cell = mean, *(self.interval(row, metric) or (None, None))
                paired: Sequence[object] = [None] * 8
                if it := tests[dataset, metric].get(name):
                    test = (*it.estimate.interval, it.estimate.p) if it.estimate else [None] * 3
                    detectable = it.estimate.detectable if it.estimate else None
                    figures = _rounded([it.difference, *test, it.adjusted, detectable])
                    paired = table.proposed, it.splits, *figures
                yield *about, len(result.splits), *_rounded(cell), *paired, bool(result.folds)

    def _compare(self, proposed: Row, other: Row, metric: str) -> Comparison | None:
        one, two = _key(proposed), _key(other)
        numbers = [
            number
            for number in self.result(proposed).splits
            if self._cohorts[one, number] == self._cohorts.get((two, number))
        ]
        if not numbers:
            return None
        ours, theirs = (self.result(row).values(metric, numbers) for row in (proposed, other))
        if not (ours and theirs):
            return None
        values = [a - b for a, b in zip(ours, theirs, strict=True)]
        found = self._estimate(values, proposed, other, metric, numbers)
        return Comparison(fmean(values), len(numbers), found)

    def _estimate(
        self, values: list[float], row: Row, less: Row | None, metric: str, numbers: Sequence[int]
    ) -> Estimate | None:
        """Of the row's metric over these splits, or of its lead over the row `less`."""
        result = self.result(row)
        patients = min(patients_behind(test, metric) for test in result.tests(numbers))
        if result.folds:
            draws, jackknife = self._out_of_fold(row, metric, numbers)
            if less:
                theirs = self._out_of_fold(less, metric, numbers)
                draws, jackknife = draws - theirs[0], jackknife - theirs[1]
            return estimate_out_of_fold(values[0], draws, jackknife, patients)
        draws = np.array([self._draws[_key(row), number][metric] for number in numbers])
        if less:
            draws -= np.array([self._draws[_key(less), number][metric] for number in numbers])
        protocol = result.first.run.split.protocol
        # Two test sets that are drawn share, on average, the fraction that each of them takes.
        return estimate(values, draws, patients, 0 if protocol.test_on else protocol.test_fraction)

    def _out_of_fold(
        self, row: Row, metric: str, numbers: Sequence[int]
    ) -> tuple[NDArray[np.float32], Floats]:
        """The pooled score in each resample, and without each fold.

        Made on demand, as a row is pooled anew for each rival that has run fewer folds.
        """
        if (key := (_key(row), tuple(numbers))) not in self._pooled:
            test, metrics = self.result(row).out_of_fold(numbers), self._wanted[_key(row)]
            jackknife = dict.fromkeys(metrics, np.zeros(0))
            if len(numbers) > 1:
                jackknife = weighted_scores(test, metrics, test.without_each_fold)
            self._pooled[key] = resample([test], metrics)[0], jackknife
        draws, jackknife = self._pooled[key]
        return draws[metric], jackknife[metric]

    def _test(self, key: Key, number: int) -> Predictions:
        return self._results[key].splits[number].predictions.test


def _key(row: Row) -> Key:
    return row.dataset.name, row.name


def _rounded(values: Iterable[float | None]) -> list[float | None]:
    """The last digits depend on the machine's linear algebra, and mean nothing."""
    return [None if value is None else float(f"{value:.6g}") for value in values]
