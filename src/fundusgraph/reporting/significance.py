"""The interval of each table cell, and paired tests of the proposed row against the others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fundusgraph.metrics.bootstrap import Draws, cohort_id, resample
from fundusgraph.metrics.calibration import Floats
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.intervals import (
    LEVEL,
    Estimate,
    Interval,
    estimate,
    estimate_out_of_fold,
    holm,
)
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.plan import Row, TableSpec

# The papers' claims rest on these, so they are resampled whether or not a table shows them.
CLAIMED_METRICS = ("accuracy", "qwk")

_CELL = ("table", "dataset", "synthetic", "model", "metric", "splits")
_SCORE = ("mean", "low", "high")
_PAIRED_TEST = ("difference", "difference_low", "difference_high", "p", "p_holm", "detectable")
_SCORED = ("out_of_fold", "scored_on")
_COLUMNS = (*_CELL, *_SCORE, "proposed", "paired_splits", *_PAIRED_TEST, *_SCORED)

# A row's dataset, its name and the eyes that it is scored on.
Key = tuple[str, str, str]


@dataclass(frozen=True)
class PairedTest:
    """The proposed row's score minus another row's, over the `splits` that both have.

    `adjusted` is the p-value after Holm's correction. Like `estimate`, it is None where no test can
    be made.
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

    @property
    def interval(self) -> Interval | None:
        """The difference's 95% interval, or None if too little is known."""
        return self.estimate.if_meaningful(self.estimate.interval) if self.estimate else None


def tested_metrics(table: TableSpec) -> list[str]:
    """A table's metrics, and beside QWK the log loss, which sees gains that change no grade."""
    return list(dict.fromkeys([*table.metrics, *["log_loss"] * ("qwk" in table.metrics)]))


class Statistics:
    """The intervals and paired tests of some tables, from one bootstrap of each run.

    Args:
        tables: The tables, such as `study.tables.values()`.
        results: The loaded predictions, which must include those of the tables' rows.

    Example:
        Statistics(study.tables.values(), load_results(study)).to_frame().query("p_holm <= 0.05")
    """

    def __init__(self, tables: Iterable[TableSpec], results: Sequence[RowResult]) -> None:
        self._tables = list(tables)
        self._results = {_key(result.row): result for result in results}
        wanted: dict[Key, set[str]] = defaultdict(lambda: set(CLAIMED_METRICS))
        for table in self._tables:
            for row in table.all_rows:
                wanted[_key(row)].update(tested_metrics(table))
                if _key(row) not in self._results:  # Another table or a figure tests this row.
                    tested = self._results[row.dataset.name, row.name, "test"]
                    self._results[_key(row)] = tested.on_validation(row)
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
        """The loaded predictions of a row."""
        return self._results[_key(row)]

    def interval(self, row: Row, metric: str) -> Interval | None:
        """The 95% interval of a row's score, or None if too little is known."""
        numbers = list(self.result(row).splits)
        if not (values := self.result(row).values(metric, numbers)):
            return None
        found = self._estimate(values, row, None, metric, numbers)
        return found.interval_within(*METRICS[metric].limits) if found else None

    def paired_tests(self, table: TableSpec, dataset: str, metric: str) -> dict[str, PairedTest]:
        """Test the proposed row against each other row on a dataset, by that row's name.

        These tests are one family for Holm's correction.
        """
        rows = {row.name: row for row in table.all_rows if row.dataset.name == dataset}
        if table.proposed not in rows or not METRICS[metric].tested:
            return {}
        proposed = rows.pop(table.proposed)
        found = {
            name: test
            for name, row in rows.items()
            if (test := self._paired_test(proposed, row, metric))
        }
        adjusted = holm({name: test.estimate.p for name, test in found.items() if test.estimate})
        return {name: replace(test, adjusted=adjusted.get(name)) for name, test in found.items()}

    def to_frame(self) -> pd.DataFrame:
        """Each cell's score, interval and paired test, as in statistics.csv."""
        records = [record for table in self._tables for record in self._records(table)]
        frame = pd.DataFrame(records, columns=_COLUMNS).astype({"paired_splits": "Int64"})
        floats = [*_SCORE, *_PAIRED_TEST]
        # Further digits depend on the machine's linear algebra, and mean nothing.
        frame[floats] = frame[floats].astype(float).map(lambda value: float(f"{value:.6g}"))
        return frame

    def _records(self, table: TableSpec) -> Iterator[dict[str, object]]:
        rows = {_key(row): row for row in table.all_rows if self.result(row).splits}
        metrics = tested_metrics(table)
        families = product({row.dataset.name for row in rows.values()}, metrics)
        tests = {family: self.paired_tests(table, *family) for family in families}
        for ((dataset, name, _), row), metric in product(rows.items(), metrics):
            result = self.result(row)
            low, high = self.interval(row, metric) or (None, None)
            record: dict[str, object] = {
                "table": table.id,
                "dataset": dataset,
                "synthetic": row.dataset.synthetic,
                "model": name,
                "metric": metric,
                "splits": len(result.splits),
                "mean": result.mean_and_sd(metric)[0],
                "low": low,
                "high": high,
                "out_of_fold": bool(result.folds),
                "scored_on": row.scored_on,
            }
            if test := tests[dataset, metric].get(name):
                record.update(proposed=table.proposed, paired_splits=test.splits)
                record.update(difference=test.difference, p_holm=test.adjusted)
                if known := test.estimate:
                    record["p"] = known.p
                    if test.interval:
                        record["difference_low"], record["difference_high"] = test.interval
                        record["detectable"] = known.detectable
            yield record

    def _paired_test(self, proposed: Row, other: Row, metric: str) -> PairedTest | None:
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
        return PairedTest(fmean(values), len(numbers), found)

    def _estimate(
        self, values: list[float], row: Row, rival: Row | None, metric: str, numbers: Sequence[int]
    ) -> Estimate | None:
        """Estimate a row's score over these splits, or with a `rival` its lead over that row."""
        result = self.result(row)
        patients = min(test.sample_size(metric) for test in result.tests(numbers))
        if result.folds:
            draws, jackknife = self._out_of_fold(row, metric, numbers)
            if rival:
                theirs = self._out_of_fold(rival, metric, numbers)
                draws, jackknife = draws - theirs[0], jackknife - theirs[1]
            return estimate_out_of_fold(values[0], draws, jackknife, patients)
        draws = np.array([self._draws[_key(row), number][metric] for number in numbers])
        if rival:
            draws -= np.array([self._draws[_key(rival), number][metric] for number in numbers])
        protocol = result.first.run.split.protocol
        # Two sets that are drawn share, on average, the fraction that each of them takes.
        overlap = 0 if protocol.test_on else protocol.test_fraction
        if row.scored_on == "validation":
            overlap = 0 if protocol.validate_on else protocol.validation_fraction
        return estimate(values, draws, patients, overlap)

    def _out_of_fold(
        self, row: Row, metric: str, numbers: Sequence[int]
    ) -> tuple[NDArray[np.float32], Floats]:
        """The pooled score in each resample, and with each fold left out.

        It is computed on demand, as a row is pooled anew for each rival that has run fewer folds.
        """
        if (key := (_key(row), tuple(numbers))) not in self._pooled:
            test, metrics = self.result(row).out_of_fold(numbers), self._wanted[_key(row)]
            jackknife = dict.fromkeys(metrics, np.zeros(0))
            if len(numbers) > 1:
                jackknife = test.weighted_scores(metrics, test.without_each_fold)
            self._pooled[key] = resample([test], metrics)[0], jackknife
        draws, jackknife = self._pooled[key]
        return draws[metric], jackknife[metric]

    def _test(self, key: Key, number: int) -> Predictions:
        return self._results[key].splits[number].predictions.test


def _key(row: Row) -> Key:
    return row.dataset.name, row.name, row.scored_on
