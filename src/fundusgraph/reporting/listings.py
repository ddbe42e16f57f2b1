"""A study's scores and runs as tidy DataFrames, and the files that list them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.files import write_text
from fundusgraph.metrics.analyses import faithfulness_scores
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.results import (
    RowResult,
    joined_analyses,
    load_analyses,
    load_results,
    load_segmenter_scores,
)
from fundusgraph.study.plan import Study

_DVC_METRICS = ("accuracy", "qwk", "f1_macro", "auc_macro")


def scores_frame(study: Study, results: Sequence[RowResult] | None = None) -> pd.DataFrame:
    """Every score of a finished study, one to a row, as in metrics.csv.

    Args:
        study: The study, from `load_study`.
        results: The study's `load_results`, if they are loaded already.

    Returns:
        The columns `dataset` (trained on), `test_dataset`, `model`, `split`, `metric` and `value`.
        `split` is a number, "out of fold" for pooled folds, or None for a segmenter. An undefined
        value is NaN. A row that is only scored on validation eyes has no test scores here, and its
        metrics have names such as `validation_qwk`.

    Example:
        scores = scores_frame(study)
        scores.query("metric == 'qwk'").pivot_table("value", "model", "test_dataset")
    """
    results = load_results(study) if results is None else results
    rows = [
        *_grading_scores(results),
        *_faithfulness_scores(study, results),
        *_segmenter_scores(study),
    ]
    columns = ["dataset", "test_dataset", "model", "split", "metric", "value"]
    # Inferring the types would turn the splits into floats beside a segmenter's None.
    return pd.DataFrame(rows, columns=columns, dtype=object).astype({"value": float})


def runs_frame(study: Study, results: Sequence[RowResult] | None = None) -> pd.DataFrame:
    """The run behind each model and split of a finished study, as in runs.csv.

    Args:
        study: The study, from `load_study`.
        results: The study's `load_results`, if they are loaded already.

    Returns:
        The columns `dataset`, `synthetic`, `model`, `split`, `views` (counted from 1), `epoch` (the
        one that was kept; missing for an ensemble or imported predictions) and `run` (its id).

    Example:
        runs_frame(study).groupby("model")["epoch"].median()
    """
    rows = [
        (
            result.row.dataset.name,
            result.row.dataset.synthetic,
            result.row.name,
            split,
            " ".join(str(view + 1) for view in run.run.trained.views),
            run.predictions.record["model"]["epoch"],
            run.run.trained.id,
        )
        for result in (load_results(study) if results is None else results)
        for split, run in result.splits.items()
    ]
    columns = ["dataset", "synthetic", "model", "split", "views", "epoch", "run"]
    return pd.DataFrame(rows, columns=columns).astype({"epoch": "Int64"})


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """Write a DataFrame as CSV. Unlike `to_csv`, this is atomic and guards against formulas."""
    write_csv(path, list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy())


def write_dvc_scores(path: Path, results: Sequence[RowResult]) -> None:
    """Write a few mean scores as JSON, for `dvc metrics`. Undefined ones are left out."""
    scores: dict[str, dict[str, Any]] = {}
    for result in (result for result in results if result.splits):
        dataset = result.row.dataset
        means = {metric: result.mean_and_sd(metric)[0] for metric in _DVC_METRICS}
        entry = scores.setdefault(dataset.name, {"synthetic": dataset.synthetic, "models": {}})
        if result.folds:
            entry["out_of_fold"] = True
        entry["models"][result.row.name] = {
            _listed_name(metric, result): round(mean, 4)
            for metric, mean in means.items()
            if mean is not None
        }
    write_text(path, json.dumps(scores, indent=1) + "\n")


def _grading_scores(results: Sequence[RowResult]) -> Iterator[Sequence[object]]:
    for result in results:
        row = result.row.source or result.row
        for split, test in result.tests_by_split.items():
            test_dataset = result.first.predictions.record["test_dataset"]
            for metric, value in test.values.items():
                name = _listed_name(metric, result)
                yield row.dataset.name, test_dataset, row.name, split, name, value


def _listed_name(metric: str, result: RowResult) -> str:
    """A validation score has the name that history.csv gives it, so none passes for a test's."""
    return f"validation_{metric}" if result.row.scored_on == "validation" else metric


def _faithfulness_scores(study: Study, results: Sequence[RowResult]) -> Iterator[Sequence[object]]:
    by_row = {(result.row.dataset.name, result.row.name): result for result in results}
    for figure in (figure for figure in study.figures.values() if figure.kind == "faithfulness"):
        dataset = figure.dataset.name
        for row in figure.rows:
            result = by_row[dataset, row.name]
            analyses = load_analyses(study.layout, figure, result)
            pooled = [(OUT_OF_FOLD, joined_analyses(analyses))] if result.folds else []
            for split, values in (*analyses.items(), *pooled):
                for name, value in faithfulness_scores(values).items():
                    yield dataset, dataset, row.name, split, f"{name}_{figure.lesions}", value


def _segmenter_scores(study: Study) -> Iterator[Sequence[object]]:
    """The segmenters' rows. They name no split, because a segmenter serves every split."""
    names = Counter(spec.name for spec in study.scored_sets.values())
    for spec, record in zip(study.scored_sets.values(), load_segmenter_scores(study), strict=True):
        model = f"segmenters/{spec.id if names[spec.name] > 1 else spec.name}"
        for test in record["tests"]:
            for name, score in test["scores"].items():
                yield test["dataset"], test["dataset"], model, None, name, score["value"]
