"""The predictions behind a row."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import ANALYSIS, SEGMENTER_SCORES, Record
from fundusgraph.metrics.analyses import Values, load_analysis
from fundusgraph.metrics.folds import OUT_OF_FOLD, OutOfFold
from fundusgraph.metrics.predictions import Predictions, RunPredictions
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import LEFT_OUT, FigureSpec, Row, Study
from fundusgraph.study.specs import RunSpec

SYNTHETIC_NOTICE = "SYNTHETIC: made from drawn phantoms. It says nothing about real eyes."
NOT_RUN = LEFT_OUT


@dataclass(frozen=True)
class RunResult:
    run: RunSpec
    predictions: RunPredictions

    @property
    def validation_score(self) -> float:
        value = self.predictions.validation.scores.summary[self.run.recipe.select_by]
        return -math.inf if value is None else value


@dataclass(frozen=True)
class RowResult:
    """The run that stands for the row in each split. Empty if the row was not run."""

    row: Row
    splits: dict[int, RunResult]

    @property
    def first(self) -> RunResult:
        return self.splits[min(self.splits)]

    @property
    def folds(self) -> int | None:
        """How many folds its dataset has, if its splits are folds. Fewer may have been run."""
        return self.first.run.split.protocol.folds if self.splits else None

    def out_of_fold(self, numbers: Iterable[int]) -> OutOfFold:
        if (key := tuple(numbers)) not in self._pooled:
            self._pooled[key] = OutOfFold.of([self.splits[n].predictions.test for n in key])
        return self._pooled[key]

    @cached_property
    def _pooled(self) -> dict[tuple[int, ...], OutOfFold]:
        return {}

    def tests(self, numbers: Iterable[int]) -> list[Predictions]:
        """The test sets that are scored for these splits. Folds make a single one."""
        if self.folds:
            return [self.out_of_fold(numbers)]
        return [self.splits[number].predictions.test for number in numbers]

    @property
    def listed(self) -> dict[int | str, Predictions]:
        """For files in long form: each split's test set, and then the folds' together."""
        each: dict[int | str, Predictions] = {n: r.predictions.test for n, r in self.splits.items()}
        return {**each, OUT_OF_FOLD: self.out_of_fold(self.splits)} if self.folds else each

    def values(self, metric: str, numbers: Iterable[int]) -> list[float]:
        """One for each of `tests`. Empty unless each of them defines it."""
        scores = [test.value(metric) for test in self.tests(numbers)]
        values = [value for value in scores if value is not None]
        return values if len(values) == len(scores) else []

    def mean_and_sd(self, metric: str) -> tuple[float | None, float | None]:
        """Over the splits, if each defines the metric. A score out of fold has no sd."""
        if not (values := self.values(metric, self.splits)):
            return None, None
        return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None

    @property
    def picks_view(self) -> bool:
        return any(len(candidates) > 1 for candidates in self.row.runs.values())


def load_row(layout: Layout, row: Row, embeddings: bool = True) -> RowResult:
    """Where a split has a run for each view, validation data decides between them."""
    splits = {}
    for number, runs in row.runs.items():
        best = 0
        if len(runs) > 1:
            validated = row.view_choosers.get(number, runs)
            scores = [_load_run(layout, run, False).validation_score for run in validated]
            best = scores.index(max(scores))
        splits[number] = _load_run(layout, runs[best], embeddings)
    return RowResult(row, splits)


def _load_run(layout: Layout, run: RunSpec, embeddings: bool) -> RunResult:
    folder = layout.predictions(run)
    predictions = RunPredictions.load(folder, embeddings)
    if (other := predictions.record["model"]["run"]) != run.trained.id:
        raise FormatError(
            f"{folder} holds the predictions of another run, {other}. "
            "Delete it and run the workflow to rebuild it."
        )
    return RunResult(run, predictions)


def load_analyses(layout: Layout, figure: FigureSpec, result: RowResult) -> dict[int, Values]:
    """What the figure shows of this row, by split."""
    analyses, wanted = {}, {analysis.id for analysis in figure.analyses}
    for number, run in result.splits.items():
        if figure.analysis(run.run).id not in wanted:
            continue
        folder = layout.analysis(figure.analysis(run.run))
        if ANALYSIS.read(folder)["predictions"] != run.predictions.record["checksum"]:
            raise FormatError(
                f"{folder} is of another model or other data than the predictions. "
                "Run the workflow without from_predictions."
            )
        analyses[number] = load_analysis(folder)
    return analyses


def scored_analyses(
    figure: FigureSpec, result: RowResult, analyses: Mapping[int, Values]
) -> list[Values]:
    """Those that are scored apart. Folds make a single one, of all their eyes."""
    each = list(analyses.values())
    if not result.folds:
        return each
    if figure.kind != "degradation":
        return [joined_analyses(analyses)]
    shared = [name for name in each[0] if all(name in values for values in each)]
    return [{name: np.concatenate([values[name] for values in each], axis=-1) for name in shared}]


def joined_analyses(analyses: Mapping[int, Values]) -> Values:
    """Those that have a row for each photograph, as one."""
    parts = [values for values in analyses.values() if values]
    names = parts[0] if parts else ()
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def load_segmenter_scores(study: Study) -> list[Record]:
    folders = map(study.layout.segmenter_scores, study.scored_sets.values())
    return list(map(SEGMENTER_SCORES.read, folders))
