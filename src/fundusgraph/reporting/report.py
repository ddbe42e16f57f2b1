"""Writing report.html, which needs no network and no script, and the listings beside it."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment
from PIL import Image

from fundusgraph import __version__
from fundusgraph.core.files import write_text
from fundusgraph.core.formats import CHECK_SUMMARY
from fundusgraph.core.progress import duration
from fundusgraph.metrics.bootstrap import RESAMPLES
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.intervals import LEAST_PATIENTS, POWER, WIDEST_FROM_FEW_SPLITS
from fundusgraph.reporting import curves, templating
from fundusgraph.reporting.ledger import Ledger, ledger_frame, make_ledgers
from fundusgraph.reporting.listings import runs_frame, scores_frame, write_dvc_scores, write_frame
from fundusgraph.reporting.origins import describe_hardware, describe_origins, describe_settings
from fundusgraph.reporting.outcomes import describe_outcomes
from fundusgraph.reporting.results import (
    SYNTHETIC_NOTICE,
    RowResult,
    load_results,
    load_segmenter_scores,
)
from fundusgraph.reporting.significance import Statistics, tested_metrics
from fundusgraph.reporting.summary import summarise
from fundusgraph.reporting.tuning import write_sweeps
from fundusgraph.reporting.verdicts import VERDICTS
from fundusgraph.study.plan import Study, TableSpec

# Figures are drawn at twice a screen's resolution, so their type matches the page's at this scale.
_FIGURE_SCALE = 0.5


def write_report_and_listings(study: Study) -> None:
    """Write the report, and the files that list every score and run behind it."""
    results = load_results(study)
    write_frame(study.layout.metrics, scores_frame(study, results))
    write_frame(study.layout.runs, runs_frame(study, results))
    write_dvc_scores(study.layout.scores, results)
    write_report(study, results)


def write_report(study: Study, results: Sequence[RowResult]) -> None:
    """Write report.html, statistics.csv and ledger.csv. The figures must have been drawn."""
    statistics = Statistics(study.tables.values(), results)
    ledgers = make_ledgers(study, statistics)
    listed = [row for table in study.tables.values() for row in table.all_rows]
    # A row that any table tests is described by its test eyes.
    listed += [row for row in listed if row.scored_on == "test"]
    rows = {(row.dataset.name, row.name): row for row in listed}
    shown = [statistics.result(row) for row in rows.values()]
    checks = map(study.layout.check_summary, study.datasets.values())
    by_kind = {"table": study.tables, "figure": study.figures}
    page = _environment().get_template("report.html")
    text = page.render(
        title=study.title,
        notice=SYNTHETIC_NOTICE if study.synthetic else None,
        overview=_overview(shown),
        tables=[_table_context(study, spec, statistics) for spec in study.tables.values()],
        figures=[
            (spec, _embedded_image(study.layout.figure(spec.id)["png"]))
            for spec in study.figures.values()
        ],
        sweeps=[
            (sweep, _embedded_image(study.layout.sweep(sweep.name)["png"]))
            for sweep in write_sweeps(study, results)
        ],
        ledgers=[(ledger, _count_verdicts(ledger)) for ledger in ledgers],
        models=[_model_context(result) for result in shown if result.splits],
        segmenters=load_segmenter_scores(study),
        checks=[CHECK_SUMMARY.read(path) for path in checks if CHECK_SUMMARY.path(path).exists()],
        anchors={f"{kind}-{name}" for kind, specs in by_kind.items() for name in specs},
    )
    write_frame(study.layout.statistics, statistics.to_frame())
    write_frame(study.layout.ledger, ledger_frame(ledgers))
    write_text(study.layout.report, text)


def _environment() -> Environment:
    environment = templating.environment("fundusgraph.reporting")
    environment.filters.update(
        duration=duration,
        hardware=describe_hardware,
        heading=_column_heading,
        points=lambda fraction, form="z.2f": format(100 * fraction, form),
        formatted=format,
        p_value=lambda p: "< 0.001" if p < 0.001 else f"= {p:.3f}",
    )
    environment.globals.update(
        version=__version__,
        resamples=RESAMPLES,
        least_patients=LEAST_PATIENTS,
        widest=WIDEST_FROM_FEW_SPLITS,
        power=POWER,
        chart_size=(curves.WIDTH, curves.HEIGHT),
    )
    return environment


def _column_heading(key: str) -> str:
    """The heading of a metric, or of another value that a paper prints."""
    return METRICS[key].heading if key in METRICS else key.replace("_", " ")


def _overview(results: Sequence[RowResult]) -> list[dict[str, Any]]:
    """For each dataset, the rows that were run, and the others by their reason."""
    overview: dict[str, dict[str, Any]] = {}
    for result in results:
        dataset = result.row.dataset
        entry = overview.setdefault(dataset.name, {"dataset": dataset, "run": [], "not_run": {}})
        if result.splits:
            entry["run"].append(result)
        else:
            entry["not_run"].setdefault(result.row.not_run, []).append(result.row.label)
    return list(overview.values())


def _table_context(study: Study, spec: TableSpec, statistics: Statistics) -> dict[str, Any]:
    results = [statistics.result(row) for row in spec.all_rows]
    datasets, metrics = {row.dataset.name for row in spec.all_rows}, tested_metrics(spec)
    table = summarise(spec, results, statistics)
    return {
        "table": table,
        "outcomes": describe_outcomes(table, statistics),
        "metrics": metrics,
        "tests": {
            dataset: [statistics.paired_tests(spec, dataset, metric) for metric in metrics]
            for dataset in datasets
        },
        "origins": describe_origins(study, spec.id, results),
        "settings": describe_settings(results),
    }


def _count_verdicts(ledger: Ledger) -> dict[str | None, int]:
    counts = Counter(claim.verdict for claim in ledger.claims.values())
    return {verdict: counts[verdict] for verdict in (*VERDICTS, None) if counts[verdict]}


def _model_context(result: RowResult) -> dict[str, Any]:
    matrices = [run.predictions.test.scores.confusion for run in result.splits.values()]
    return {
        "result": result,
        "confusion": np.sum(matrices, axis=0).tolist(),
        "charts": curves.training_charts(result),
    }


def _embedded_image(path: Path) -> dict[str, object]:
    png = path.read_bytes()
    width, height = (round(_FIGURE_SCALE * side) for side in Image.open(io.BytesIO(png)).size)
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return {"url": url, "width": width, "height": height}
