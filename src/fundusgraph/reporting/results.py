"""The predictions behind a row."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import ANALYSIS, SEGMENTER_SCORES, Record
from fundusgraph.metrics.analyses import Values, load_analysis
from fundusgraph.metrics.predictions import RunPredictions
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

    def values(self, metric: str, numbers: Iterable[int]) -> list[float]:
        """Empty unless each of these splits defines it."""
        scores = [self.splits[number].predictions.test.value(metric) for number in numbers]
        values = [value for value in scores if value is not None]
        return values if len(values) == len(scores) else []

    def mean_and_sd(self, metric: str) -> tuple[float | None, float | None]:
        """Over the splits. None unless every split defines the metric."""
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
        candidates = [_load_run(layout, run, embeddings) for run in runs]
        if len(candidates) > 1:
            candidates = [max(candidates, key=lambda result: result.validation_score)]
        splits[number] = candidates[0]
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


def load_segmenter_scores(study: Study) -> list[Record]:
    folders = map(study.layout.segmenter_scores, study.scored_sets.values())
    return list(map(SEGMENTER_SCORES.read, folders))
