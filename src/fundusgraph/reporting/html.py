"""report.html: one file that needs no network and no script."""

import base64
from collections.abc import Sequence

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fundusgraph import __version__
from fundusgraph.core.files import write_text
from fundusgraph.core.formats import CHECK_SUMMARY
from fundusgraph.core.progress import duration
from fundusgraph.reporting.curves import draw_curves
from fundusgraph.reporting.results import SYNTHETIC_NOTICE, RowResult, load_segmenter_scores
from fundusgraph.reporting.style import figure_style, render
from fundusgraph.reporting.summary import summarise
from fundusgraph.study.plan import Study


def write_report(study: Study, results: Sequence[RowResult]) -> None:
    """The study's figures must have been drawn."""
    by_row = {(result.row.dataset.name, result.row.name): result for result in results}
    tables = [
        summarise(spec, [by_row[row.dataset.name, row.name] for row in spec.all_rows])
        for spec in study.tables.values()
    ]
    figures = [
        (spec, _data_url(study.layout.figure(name)["png"].read_bytes()))
        for name, spec in study.figures.items()
    ]
    with figure_style():
        models = [
            {
                "result": result,
                "confusion": np.sum(
                    [run.predictions.test.scores.confusion for run in result.splits.values()], 0
                ).tolist(),
                "curves": _data_url(render(draw_curves(result), "png", dpi=130)),
            }
            for result in results
            if result.splits
        ]
    checks = map(study.layout.check_summary, study.datasets.values())
    environment = Environment(
        loader=PackageLoader("fundusgraph.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["duration"] = duration
    page = environment.get_template("report.html").render(
        title=study.title,
        notice=SYNTHETIC_NOTICE if study.synthetic else None,
        tables=tables,
        figures=figures,
        models=models,
        segmenters=load_segmenter_scores(study),
        checks=[CHECK_SUMMARY.read(it) for it in checks if CHECK_SUMMARY.path(it).exists()],
        version=__version__,
    )
    write_text(study.layout.report, page)


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
