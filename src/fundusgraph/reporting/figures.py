"""Drawing and saving the study's figures."""

import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure

from fundusgraph.core.files import atomic_file
from fundusgraph.reporting import tsne
from fundusgraph.reporting.analyses import draw_analysis
from fundusgraph.reporting.bands import draw_bands
from fundusgraph.reporting.diagnostics import draw_calibration, draw_confusion, draw_roc
from fundusgraph.reporting.high_nodes import draw_high_nodes
from fundusgraph.reporting.results import SYNTHETIC_NOTICE, RowResult, load_row
from fundusgraph.reporting.style import figure_style, render
from fundusgraph.reporting.sweeps import draw_sweep
from fundusgraph.reporting.views import draw_views
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import FigureSpec

_LETTERS_PER_INCH = 12
_FROM_PREDICTIONS = {"roc": draw_roc, "confusion": draw_confusion, "calibration": draw_calibration}


def write_figure(layout: Layout, spec: FigureSpec) -> None:
    """Draw a figure of any kind, and save it as PNG and PDF."""
    results = [load_row(layout, row, embeddings=spec.kind == "tsne") for row in spec.rows]
    with figure_style():
        if spec.sweeps:
            figure = _captioned(_with_sweeps(layout, spec, results), spec)
        elif spec.kind == "tsne":
            figure = draw_tsne(spec, results)
        elif spec.kind in _FROM_PREDICTIONS:
            figure = _captioned(_FROM_PREDICTIONS[spec.kind](results), spec)
        elif spec.kind == "views":
            figure = _captioned(draw_views(layout, spec), spec)
        else:
            draw = {"bands": draw_bands, "high_nodes": draw_high_nodes}.get(
                spec.kind, draw_analysis
            )
            figure = _captioned(draw(layout, spec, results), spec)
        for suffix, path in layout.figure(spec.id).items():
            with atomic_file(path) as partial:
                partial.write_bytes(render(figure, suffix))


def draw_tsne(spec: FigureSpec, results: Sequence[RowResult]) -> Figure:
    """Draw a t-SNE panel for each row, under the figure's caption."""
    return _captioned(tsne.draw_panels(results), spec)


def _with_sweeps(layout: Layout, spec: FigureSpec, results: Sequence[RowResult]) -> Figure:
    """The t-SNE panels, followed by a panel for each sweep."""
    widths = [tsne.panels_width(results), *[4] * len(spec.sweeps)]
    figure = Figure(figsize=(sum(widths), 4.4))
    first, *blocks = figure.subfigures(1, len(widths), width_ratios=widths, squeeze=False)[0]
    tsne.fill_panels(first, results)
    for block, sweep in zip(blocks, spec.sweeps, strict=True):
        draw_sweep(block, sweep, [load_row(layout, row, embeddings=False) for row in sweep.rows])
    return figure


def _captioned(figure: Figure, spec: FigureSpec) -> Figure:
    """Add the caption, and on synthetic data a warning."""
    letters = round(_LETTERS_PER_INCH * figure.get_figwidth())
    validated = any(row.scored_on == "validation" for row in spec.rows)
    data = spec.dataset.title + ", validation scores" * validated
    caption = spec.caption if spec.kind == "views" else f"{spec.caption} ({data})"
    figure.suptitle(textwrap.fill(caption, letters))
    if spec.dataset.synthetic or any(use.dataset.synthetic for use in spec.pictured):
        figure.supxlabel(SYNTHETIC_NOTICE, color="#a33", fontsize="small")
    return figure
