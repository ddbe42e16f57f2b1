"""The study in long form: every score, and the run behind every row."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.files import write_text
from fundusgraph.metrics.analyses import faithfulness_scores
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.results import (
    RowResult,
    joined_analyses,
    load_analyses,
    load_segmenter_scores,
)
from fundusgraph.study.plan import Study

_HEADLINE = ("accuracy", "qwk", "f1_macro", "auc_macro")


def write_metrics(
    path: Path, results: Sequence[RowResult], more: Iterable[Sequence[object]] = ()
) -> None:
    rows = (
        (row.dataset.name, result.first.predictions.record["test_dataset"], row.name, n, *item)
        for result in results
        for row in [result.row.source or result.row]
        for n, test in result.listed.items()
        for item in test.values.items()
    )
    header = ("dataset", "test_dataset", "model", "split", "metric", "value")
    write_csv(path, header, chain(rows, more))


def write_scores(path: Path, results: Sequence[RowResult]) -> None:
    """A few of the tables' scores, for `dvc metrics`. What is undefined or not run is left out."""
    scores: dict[str, dict[str, Any]] = {}
    for result in (it for it in results if it.splits):
        dataset = result.row.dataset
        means = {metric: result.mean_and_sd(metric)[0] for metric in _HEADLINE}
        own = scores.setdefault(dataset.name, {"synthetic": dataset.synthetic, "models": {}})
        if result.folds:
            own["out_of_fold"] = True
        own["models"][result.row.name] = {
            metric: round(mean, 4) for metric, mean in means.items() if mean is not None
        }
    write_text(path, json.dumps(scores, indent=1) + "\n")


def lesion_graph_metrics(study: Study, results: Sequence[RowResult]) -> Iterator[Sequence[object]]:
    """More rows for `write_metrics`. A segmenter serves every split, so its rows name none."""
    by_row = {(result.row.dataset.name, result.row.name): result for result in results}
    for figure in (it for it in study.figures.values() if it.kind == "faithfulness"):
        data = figure.dataset.name
        for row in figure.rows:
            result = by_row[data, row.name]
            each = load_analyses(study.layout, figure, result)
            pooled = [(OUT_OF_FOLD, joined_analyses(each))] if result.folds else []
            for n, values in (*each.items(), *pooled):
                for name, value in faithfulness_scores(values).items():
                    yield data, data, row.name, n, f"{name}_{figure.lesions}", value
    names = Counter(spec.name for spec in study.scored_sets.values())
    for spec, record in zip(study.scored_sets.values(), load_segmenter_scores(study), strict=True):
        for test in record["tests"]:
            data, model = (
                test["dataset"],
                f"segmenters/{spec.id if names[spec.name] > 1 else spec.name}",
            )
            for name, score in test["scores"].items():
                yield data, data, model, None, name, score["value"]


def write_runs(path: Path, results: Sequence[RowResult]) -> None:
    rows = (
        (
            result.row.dataset.name,
            result.row.dataset.synthetic,
            result.row.name,
            number,
            " ".join(str(view + 1) for view in run.run.trained.views),
            run.predictions.record["model"]["epoch"],
            run.run.trained.id,
        )
        for result in results
        for number, run in result.splits.items()
    )
    header = ("dataset", "synthetic", "model", "split", "views", "epoch", "run")
    write_csv(path, header, rows)
