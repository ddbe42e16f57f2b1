"""A heat map or a surface of a score over a grid of two settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from numpy.typing import NDArray

from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.notes import joined
from fundusgraph.reporting.results import RowResult
from fundusgraph.reporting.style import show_reason
from fundusgraph.study.plan import Sweep

_SYMBOLS = {"eta": "η", "alpha": "\N{GREEK SMALL LETTER ALPHA}", "nodes": "M", "k_theta": "kθ"}


def sweep_scores(sweep: Sweep, results: Sequence[RowResult]) -> NDArray[np.float64]:
    """The mean scores times 100, as (first setting, second setting). NaN where there is none."""
    means = [result.mean_and_sd(sweep.metric)[0] for result in results]
    return 100 * np.array(means, np.float64).reshape(list(map(len, sweep.grid.values())))


def draw_sweep(block: SubFigure, sweep: Sweep, results: Sequence[RowResult]) -> None:
    """Draw a sweep. A surface needs every score, so with any missing it becomes a heat map."""
    scores = sweep_scores(sweep, results)
    title = f"Test {METRICS[sweep.metric].heading} × 100"
    if numbers := sorted({number for result in results for number in result.splits}):
        over = f"mean of {len(numbers)} splits" if numbers[1:] else f"split {joined(numbers)}"
        title += f", {OUT_OF_FOLD if any(result.folds for result in results) else over}"
    if np.isnan(scores).all():
        axes = block.subplots()
        show_reason(
            axes, "Undefined on this test set" if numbers else f"Not run: {results[0].row.not_run}"
        )
    elif sweep.plot == "surface" and not np.isnan(scores).any():
        axes = _surface(block, scores, sweep)
    else:
        axes = _heat_map(block, scores, sweep)
    axes.set_title(title)


def _heat_map(block: SubFigure, scores: NDArray[np.float64], sweep: Sweep) -> Axes:
    axes = block.subplots()
    axes.imshow(scores, origin="lower", aspect="auto")
    low, high = np.nanmin(scores), np.nanmax(scores)
    for (row, column), value in np.ndenumerate(scores):
        dark = value <= low + 0.6 * (high - low)
        text = "n/a" if np.isnan(value) else f"{value:.1f}"
        axes.text(column, row, text, ha="center", va="center", color="white" if dark else "black")
    (down, rows), (across, columns) = sweep.grid.items()
    axes.set(xlabel=_label(across), ylabel=_label(down))
    axes.set_xticks(range(len(columns)), list(map(str, columns)))
    axes.set_yticks(range(len(rows)), list(map(str, rows)))
    return axes


def _surface(block: SubFigure, scores: NDArray[np.float64], sweep: Sweep) -> Axes:
    axes: Any = block.add_subplot(projection="3d", computed_zorder=False)
    (first, xs), (second, ys) = sweep.grid.items()
    x, y = np.meshgrid(xs, ys, indexing="ij")
    axes.plot_surface(x, y, scores, cmap="viridis", edgecolor="#444", lw=0.4, alpha=0.85)
    axes.scatter(x, y, scores, color="black", s=6, depthshade=False)
    axes.set(xlabel=_label(first), ylabel=_label(second), xticks=xs, yticks=ys)
    axes.tick_params(labelsize=7, pad=0)
    axes.set_box_aspect(None, zoom=0.88)
    return axes


def _label(setting: str) -> str:
    return f"{_SYMBOLS[setting]} ({setting})" if setting in _SYMBOLS else setting
