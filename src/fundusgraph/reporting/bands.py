"""A figure of one eye's views by spatial frequency, beside a radar chart of the rows' scores."""

import textwrap
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray
from scipy.fft import dctn, idctn
from scipy.ndimage import binary_dilation, distance_transform_edt

from fundusgraph.core.errors import DataError, FormatError
from fundusgraph.data.images import Pixels
from fundusgraph.data.preparation import prepare
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.results import RowResult
from fundusgraph.reporting.style import hide_axes, show_reason
from fundusgraph.reporting.views import NO_PHOTOGRAPHS, example_eyes
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import FigureSpec
from fundusgraph.study.recipe import Preparation

# Where one band ends and the next begins, in cycles across the picture.
EDGES = (4, 16)
_SIZE = 224


def frequency_bands(pixels: Pixels) -> NDArray[np.float64]:
    """Split an image into low, middle and high frequencies (3, size, size, 3), which sum to it.

    A band of the DCT fades out as a Gaussian that passes half at its edge. A sharp cut would ring.
    """
    coefficients = dctn(pixels.astype(np.float64), axes=(0, 1), norm="ortho")
    cycles = np.hypot(*np.indices(pixels.shape[:2])) / 2
    below = [0.5 ** ((cycles / edge) ** 2) for edge in EDGES]
    gains = np.diff(below, axis=0, prepend=0, append=1)
    return idctn(coefficients * gains[..., None], axes=(1, 2), norm="ortho")


def draw_bands(layout: Layout, spec: FigureSpec, results: Sequence[RowResult]) -> Figure:
    """Draw one eye's views split by frequency band, and a radar chart of the rows' scores."""
    figure = Figure(figsize=(11, max(5.2, 1.3 * spec.dataset.views + 1.2)))
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    left.suptitle("One eye by spatial frequency, in cycles across a view", fontsize="medium")
    if not spec.pictured:
        show_reason(left.subplots(), f"Not run: {spec.not_pictured}")
    elif views := _example_views(layout, spec):
        _draw_views(left, views)
    else:
        show_reason(left.subplots(), NO_PHOTOGRAPHS)
    over = OUT_OF_FOLD if any(result.folds for result in results) else "as means over the splits"
    right.suptitle(f"Test scores times 100, {over}", fontsize="medium")
    _draw_radar(right, spec.columns, results)
    return figure


def _example_views(layout: Layout, spec: FigureSpec) -> list[Pixels]:
    """The views of an eye of the highest grade, or none if the photographs are not at hand."""
    preparation = Preparation(_SIZE, spec.dataset.fundus)
    try:
        eyes = example_eyes(layout, spec.pictured[0])
        return [prepare(path, preparation).pixels for path in eyes[max(eyes)]] if eyes else []
    except (DataError, FormatError):
        return []


def _draw_views(block: SubFigure, views: Sequence[Pixels]) -> None:
    grid = hide_axes(block.subplots(len(views), 4, squeeze=False))
    low, high = EDGES
    titles = ("Photograph", f"Low: under {low}", f"Middle: {low} to {high}", f"High: over {high}")
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, size="small")
    for number, (row, pixels) in enumerate(zip(grid, views, strict=True), 1):
        row[0].imshow(pixels)
        row[0].set_ylabel(f"View {number}", size="small")
        # The field's rim is the strongest edge of all, so the retina is continued beyond it.
        outside = binary_dilation(~pixels.any(axis=2), iterations=3)
        nearest = distance_transform_edt(outside, return_distances=False, return_indices=True)
        coarse, *details = frequency_bands(pixels[tuple(nearest)])
        row[1].imshow(np.where(outside[..., None], 0, coarse / 255).clip(0, 1))
        for axes, detail in zip(row[2:], details, strict=True):
            grey = detail.mean(axis=2)
            reach = np.percentile(np.abs(grey), 99)
            axes.imshow(np.where(outside, -reach, grey), cmap="gray", vmin=-reach, vmax=reach)


def _draw_radar(block: SubFigure, metrics: Sequence[str], results: Sequence[RowResult]) -> None:
    run = [result for result in results if result.splits]
    if not run:
        show_reason(block.subplots(), f"Not run: {results[0].row.not_run}")
        return
    means = [[result.mean_and_sd(metric)[0] for metric in metrics] for result in run]
    scores = 100 * np.array(means, np.float64)
    angles = np.linspace(0, 2 * np.pi, len(metrics) + 1)
    axes = block.add_subplot(projection="polar", theta_offset=np.pi / 2, theta_direction=-1)
    for result, values, marker in zip(run, scores, cycle("os^Dv"), strict=False):
        label = textwrap.fill(result.row.label, 36)
        axes.plot(angles, [*values, values[0]], marker=marker, markersize=3.5, label=label)
    # One scale for all spokes. Stretching each to fit its scores would make any lead look large.
    floor = 10 * np.floor(np.nanmin([*scores.flat, 90]) / 10 - 0.5)
    axes.set(ylim=(floor, 100), rlabel_position=180 / len(metrics))
    axes.set_xticks(angles[:-1], [METRICS[name].heading for name in metrics])
    axes.tick_params(axis="y", labelsize=7, labelcolor="#555")
    for result in results:
        if not result.splits:
            axes.plot([], [], " ", label=textwrap.fill(f"{result.row.label}: not run", 36))
    block.legend(loc="outside lower center", ncols=2, fontsize="small")
