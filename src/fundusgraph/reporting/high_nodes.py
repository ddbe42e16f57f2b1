"""A figure of where MVGFDR's high nodes attend, at each stage and in each view of one eye."""

from collections.abc import Sequence

from matplotlib.figure import Figure, SubFigure

from fundusgraph.core.errors import FormatError
from fundusgraph.data.eyes import RunData
from fundusgraph.data.images import Pixels
from fundusgraph.metrics.analyses import Values
from fundusgraph.reporting.results import RowResult, RunResult, load_analyses
from fundusgraph.reporting.style import hide_axes, show_reason
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import FigureSpec

_STAGES = 4
_INCHES = 1.5


def draw_high_nodes(layout: Layout, spec: FigureSpec, results: Sequence[RowResult]) -> Figure:
    """Draw where MVGFDR's high-frequency nodes attend in one test eye, for each row of the figure.

    There is a heat map for each view and stage, beside the view's photograph if that is on disk.
    """
    height = (_INCHES * spec.dataset.views + 1.1) * len(results)
    figure = Figure(figsize=(_INCHES * (_STAGES + 1) + 0.5, height + 0.5))
    bands = figure.subfigures(len(results), squeeze=False)[:, 0]
    for band, result in zip(bands, results, strict=True):
        title = result.row.label
        for number, values in load_analyses(layout, spec, result).items():
            _draw_maps(band, values, _photographs(layout, result.first, int(values["eye"])))
            title += (
                f", split {number}: a test eye of grade {values['label']}, graded "
                f"{values['predicted']}. An even share would be {values['even_share']:.2f}."
            )
        if not result.splits:
            show_reason(band.subplots(), f"Not run: {result.row.not_run}")
        band.suptitle(title, fontsize="medium")
    return figure


def _draw_maps(band: SubFigure, values: Values, photographs: Pixels | None) -> None:
    grid = hide_axes(band.subplots(len(values["views"]), 1 + _STAGES, squeeze=False))
    for axes, view in zip(grid[:, 0], values["views"], strict=True):
        axes.set(ylabel=f"View {view + 1}", box_aspect=1)
        if photographs is None:
            show_reason(axes, "Not among\nthese results")
        else:
            axes.imshow(photographs[view])
    grid[0, 0].set_title("Photograph")
    for stage in range(1, _STAGES + 1):
        maps = values[f"stage{stage}"]
        for axes, view_map in zip(grid[:, stage], maps, strict=True):
            # One scale for a stage's views, so that they can be compared.
            image = axes.imshow(view_map, cmap="magma", vmin=maps.min(), vmax=maps.max())
        grid[0, stage].set_title(f"Stage {stage}")
        scale = grid[-1, stage].inset_axes((0.05, -0.12, 0.9, 0.06))
        band.colorbar(image, cax=scale, orientation="horizontal").ax.tick_params(labelsize=7)


def _photographs(layout: Layout, result: RunResult, eye: int) -> Pixels | None:
    """A test eye's cached views, or None if the run's data is missing or has changed."""
    try:
        data = RunData(layout, result.run)
        if data.dataset_checksum != result.predictions.record["dataset_checksum"]:
            return None
        eyes = data.eyes("test")
    except FormatError:
        return None
    return eyes.pixels[eyes.rows[eye]]
