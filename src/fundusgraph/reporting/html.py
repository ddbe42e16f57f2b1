"""report.html: one file that needs no network and no script."""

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
from fundusgraph.metrics.uncertainty import LEAST_PATIENTS, POWER
from fundusgraph.reporting import curves, templating
from fundusgraph.reporting.headings import heading, is_metric
from fundusgraph.reporting.ledger import Ledger, make_ledgers, write_ledger
from fundusgraph.reporting.origins import describe_hardware, origins, settings_of
from fundusgraph.reporting.results import SYNTHETIC_NOTICE, RowResult, load_segmenter_scores
from fundusgraph.reporting.significance import Statistics, tested_metrics
from fundusgraph.reporting.summary import summarise
from fundusgraph.reporting.verdicts import VERDICTS
from fundusgraph.study.plan import Study, TableSpec

# Figures are drawn at twice a screen's resolution, so their type matches the page's at this scale.
_FIGURE_SCALE = 0.5


def write_report(study: Study, results: Sequence[RowResult]) -> None:
    """With statistics.csv and ledger.csv. The study's figures must have been drawn."""
    statistics = Statistics(study.tables.values(), results)
    ledgers = make_ledgers(study, statistics)
    rows = {(it.dataset.name, it.name): it for t in study.tables.values() for it in t.all_rows}
    shown = [statistics.result(row) for row in rows.values()]
    checks = map(study.layout.check_summary, study.datasets.values())
    exhibits = {"table": study.tables, "figure": study.figures}
    page = _environment().get_template("report.html")
    text = page.render(
        title=study.title,
        notice=SYNTHETIC_NOTICE if study.synthetic else None,
        overview=_overview(shown),
        statistics=statistics,
        tables=[_table(study, spec, statistics) for spec in study.tables.values()],
        figures=[(it, _image(study.layout.figure(it.id)["png"])) for it in study.figures.values()],
        ledgers=[(ledger, _tally(ledger)) for ledger in ledgers],
        models=[_model(result) for result in shown if result.splits],
        segmenters=load_segmenter_scores(study),
        checks=[CHECK_SUMMARY.read(it) for it in checks if CHECK_SUMMARY.path(it).exists()],
        anchors={f"{kind}-{name}" for kind, own in exhibits.items() for name in own},
    )
    statistics.write(study.layout.statistics)
    write_ledger(study.layout.ledger, ledgers)
    write_text(study.layout.report, text)


def _environment() -> Environment:
    environment = templating.environment("fundusgraph.reporting")
    environment.filters.update(
        duration=duration,
        hardware=describe_hardware,
        heading=_heading,
        points=lambda fraction, form="z.2f": format(100 * fraction, form),
        spelt=format,
        p_value=lambda p: "< 0.001" if p < 0.001 else f"= {p:.3f}",
    )
    environment.globals.update(
        version=__version__,
        resamples=RESAMPLES,
        least_patients=LEAST_PATIENTS,
        power=POWER,
        chart_size=(curves.WIDTH, curves.HEIGHT),
    )
    return environment


def _heading(key: str) -> str:
    """Of a metric, or of a number that a figure prints."""
    return heading(key) if is_metric(key) else key.replace("_", " ")


def _overview(results: Sequence[RowResult]) -> list[dict[str, Any]]:
    """For each dataset, the rows that were run, and the others by their reason."""
    overview: dict[str, dict[str, Any]] = {}
    for result in results:
        dataset = result.row.dataset
        own = overview.setdefault(dataset.name, {"dataset": dataset, "run": [], "not_run": {}})
        if result.splits:
            own["run"].append(result)
        else:
            own["not_run"].setdefault(result.row.not_run, []).append(result.row.label)
    return list(overview.values())


def _table(study: Study, spec: TableSpec, statistics: Statistics) -> dict[str, Any]:
    results = [statistics.result(row) for row in spec.all_rows]
    datasets, metrics = {row.dataset.name for row in spec.all_rows}, tested_metrics(spec)
    return {
        "table": summarise(spec, results),
        "metrics": metrics,
        "tests": {it: [statistics.comparisons(spec, it, m) for m in metrics] for it in datasets},
        "origins": origins(study, spec.id, results),
        "settings": settings_of(results),
    }


def _tally(ledger: Ledger) -> dict[str | None, int]:
    counts = Counter(judgement.verdict for judgement in ledger.judgements.values())
    return {verdict: counts[verdict] for verdict in (*VERDICTS, None) if counts[verdict]}


def _model(result: RowResult) -> dict[str, Any]:
    matrices = [run.predictions.test.scores.confusion for run in result.splits.values()]
    return {
        "result": result,
        "confusion": np.sum(matrices, axis=0).tolist(),
        "charts": curves.training_charts(result),
    }


def _image(path: Path) -> dict[str, object]:
    png = path.read_bytes()
    width, height = (round(_FIGURE_SCALE * side) for side in Image.open(io.BytesIO(png)).size)
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return {"url": url, "width": width, "height": height}
