"""Loading the predictions and analyses behind the rows of a study's tables and figures."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import ANALYSIS, SEGMENTER_SCORES, Record
from fundusgraph.metrics.analyses import Values, load_analysis
from fundusgraph.metrics.folds import OUT_OF_FOLD, OutOfFold
from fundusgraph.metrics.predictions import Predictions, RunPredictions
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import FigureSpec, Row, Study
from fundusgraph.study.rows import TUNED
from fundusgraph.study.specs import RunSpec

SYNTHETIC_NOTICE = "SYNTHETIC: made from drawn phantoms. It says nothing about real eyes."


@dataclass(frozen=True)
class RunResult:
    """A run and its stored predictions."""

    run: RunSpec
    predictions: RunPredictions

    @property
    def validation_score(self) -> float:
        """The validation score by which the recipe selects, or -inf if it is undefined."""
        value = self.predictions.validation.scores.summary[self.run.recipe.select_by]
        return -math.inf if value is None else value


@dataclass(frozen=True)
class RowResult:
    """A table row and its run in each split. `splits` is empty if the row was not run.

    If the row is scored on validation eyes, these take the place of each run's test eyes, so that
    no test score can be read from it.
    """

    row: Row
    splits: dict[int, RunResult]

    @property
    def first(self) -> RunResult:
        """The run of the lowest split number."""
        return self.splits[min(self.splits)]

    @property
    def folds(self) -> int | None:
        """The dataset's number of folds, or None if it has none. Fewer may have been run.

        Folds' validation sets overlap, so they are not pooled, and count as ordinary splits.
        """
        tested = self.splits and self.row.scored_on == "test"
        return self.first.run.split.protocol.folds if tested else None

    def on_validation(self, row: Row) -> "RowResult":
        """The same runs as the result of `row`, which is scored on their validation eyes."""
        splits = {
            number: replace(run, predictions=_validation_only(run.predictions))
            for number, run in self.splits.items()
            if number in row.runs and run.predictions.validation.ids
        }
        if row.runs and not splits:
            row = replace(row, not_run="its validation sets are empty")
        return replace(self, row=row, splits=splits)

    def size(self, name: str) -> float | None:
        """The mean `parameters` or `multiply_adds` over the splits, if each run has stored them."""
        return statistics.fmean(counts) if (counts := self._counts(name)) else None

    def size_varies(self, name: str) -> bool:
        """Whether `size` is a mean of unequal counts, as when a sweep chose several backbones."""
        return len(set(self._counts(name))) > 1

    def _counts(self, name: str) -> list[float]:
        sizes = [run.predictions.record.get("size") for run in self.splits.values()]
        known = [size[name] for size in sizes if size]
        return known if len(known) == len(sizes) else []

    def out_of_fold(self, numbers: Iterable[int]) -> OutOfFold:
        """The pooled test predictions of these folds."""
        if (key := tuple(numbers)) not in self._pooled:
            self._pooled[key] = OutOfFold.of([self.splits[n].predictions.test for n in key])
        return self._pooled[key]

    @cached_property
    def _pooled(self) -> dict[tuple[int, ...], OutOfFold]:
        return {}

    def tests(self, numbers: Iterable[int]) -> list[Predictions]:
        """The test sets that are scored for these splits. Folds are pooled into one."""
        if self.folds:
            return [self.out_of_fold(numbers)]
        return [self.splits[number].predictions.test for number in numbers]

    @property
    def tests_by_split(self) -> dict[int | str, Predictions]:
        """Each split's test predictions, and for folds also the pooled ones."""
        tests: dict[int | str, Predictions] = {
            number: run.predictions.test for number, run in self.splits.items()
        }
        return {**tests, OUT_OF_FOLD: self.out_of_fold(self.splits)} if self.folds else tests

    def values(self, metric: str, numbers: Iterable[int]) -> list[float]:
        """The metric's score on each of `tests`. Empty if it is undefined on any of them."""
        scores = [test.value(metric) for test in self.tests(numbers)]
        values = [value for value in scores if value is not None]
        return values if len(values) == len(scores) else []

    def mean_and_sd(self, metric: str) -> tuple[float | None, float | None]:
        """A metric's mean and sample standard deviation over the splits.

        Both are None if any split leaves it undefined. One split, or pooled folds, have no sd.
        """
        if not (values := self.values(metric, self.splits)):
            return None, None
        return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None

    @property
    def picks_view(self) -> bool:
        """Whether the row takes the best of several single-view runs."""
        return any(len(candidates) > 1 for candidates in self.row.runs.values())

    @property
    def scored_on_its_choice(self) -> bool:
        """Whether the scored eyes also chose the row's settings or view, or those of a member."""
        chooses = self.picks_view or TUNED in self.row.departures
        return chooses and self.row.scored_on == "validation"


def load_results(study: Study) -> list[RowResult]:
    """Load the predictions of every row of a study, without their embeddings."""
    return [load_row(study.layout, row, embeddings=False) for row in study.rows]


def load_row(layout: Layout, row: Row, embeddings: bool = True) -> RowResult:
    """Load a row's predictions. Of a split's single-view runs, the best on validation is taken."""
    splits = {}
    for number, runs in row.runs.items():
        best = 0
        if len(runs) > 1:
            validated = row.view_choosers.get(number, runs)
            scores = [_load_run(layout, run, False).validation_score for run in validated]
            best = scores.index(max(scores))
        splits[number] = _load_run(layout, runs[best], embeddings)
    result = RowResult(row, splits)
    return result.on_validation(row) if row.scored_on == "validation" else result


def _validation_only(run: RunPredictions) -> RunPredictions:
    return replace(run, test=run.validation, embeddings=run.embeddings[:0])


def _load_run(layout: Layout, run: RunSpec, embeddings: bool) -> RunResult:
    folder = layout.predictions(run)
    predictions = RunPredictions.load(folder, embeddings)
    run = run.chosen(predictions.record["model"]["run"])  # A sweep's row shows its best candidate.
    if (other := predictions.record["model"]["run"]) != run.trained.id:
        raise FormatError(
            f"{folder} holds the predictions of another run, {other}. "
            "Delete it and run the workflow to rebuild it."
        )
    return RunResult(run, predictions)


def load_analyses(layout: Layout, figure: FigureSpec, result: RowResult) -> dict[int, Values]:
    """Load the analyses that a figure shows of a row, by split."""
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
    """The analyses to score: one for each split, or for folds a single pooled one."""
    parts = list(analyses.values())
    if not result.folds:
        return parts
    if figure.kind != "degradation":
        return [joined_analyses(analyses)]
    shared = [name for name in parts[0] if all(name in values for values in parts)]
    return [{name: np.concatenate([values[name] for values in parts], axis=-1) for name in shared}]


def joined_analyses(analyses: Mapping[int, Values]) -> Values:
    """Concatenate analyses whose arrays have a row for each photograph."""
    parts = [values for values in analyses.values() if values]
    names = parts[0] if parts else ()
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def load_segmenter_scores(study: Study) -> list[Record]:
    """Load the test scores of each of the study's sets of segmenters."""
    folders = map(study.layout.segmenter_scores, study.scored_sets.values())
    return list(map(SEGMENTER_SCORES.read, folders))
