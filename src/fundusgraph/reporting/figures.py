"""The study's figures."""

import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure

from fundusgraph.core.files import atomic_file
from fundusgraph.reporting import tsne
from fundusgraph.reporting.analyses import draw_analysis
from fundusgraph.reporting.results import SYNTHETIC_NOTICE, RowResult, load_row
from fundusgraph.reporting.style import figure_style, render
from fundusgraph.reporting.views import draw_views
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import FigureSpec

_LETTERS_AN_INCH = 12


def write_figure(layout: Layout, spec: FigureSpec) -> None:
    results = [load_row(layout, row) for row in spec.rows]
    with figure_style():
        if spec.kind == "tsne":
            figure = draw_tsne(spec, results)
        elif spec.kind == "views":
            figure = _captioned(draw_views(layout, spec), spec)
        else:
            figure = _captioned(draw_analysis(layout, spec, results), spec)
        for suffix, path in layout.figure(spec.id).items():
            with atomic_file(path) as partial:
                partial.write_bytes(render(figure, suffix))


def draw_tsne(spec: FigureSpec, results: Sequence[RowResult]) -> Figure:
    return _captioned(tsne.draw_panels(results), spec)


def _captioned(figure: Figure, spec: FigureSpec) -> Figure:
    letters = round(_LETTERS_AN_INCH * figure.get_figwidth())
    caption = spec.caption if spec.pictured else f"{spec.caption} ({spec.dataset.title})"
    figure.suptitle(textwrap.fill(caption, letters))
    if spec.dataset.synthetic or any(it.dataset.synthetic for it in spec.pictured):
        figure.supxlabel(SYNTHETIC_NOTICE, color="#a33", fontsize="small")
    return figure
