"""A row's training curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from fundusgraph.metrics.history import History
from fundusgraph.reporting.results import RowResult
from fundusgraph.reporting.summary import HEADINGS

_MASS = "high_mass_stage"


def draw_curves(result: RowResult) -> Figure:
    """Loss and validation score for each split; for MVGFDR, also the high nodes' mass."""
    figure = Figure(figsize=(9.5, 2.6))
    loss, validation, mass = figure.subplots(1, 3)
    metric = result.first.run.recipe.select_by
    for number, run in result.splits.items():
        history, kept = run.predictions.history, run.predictions.record["model"]["epoch"]
        _plot(loss, _series(history, "loss"), label=f"split {number}")
        scores = _series(history, f"validation_{metric}")
        _plot(validation, scores, marker="o", markevery=[kept - 1], markersize=5)
    loss.set_title("Training loss")
    loss.legend(fontsize="small")
    validation.set_title(f"Validation {HEADINGS[metric]} (dot: epoch kept)")
    validation.set_visible(bool(result.first.predictions.validation.ids))

    stages = [name for name in result.first.predictions.history[0] if name.startswith(_MASS)]
    for name, dashes in zip(stages, ("-", "--", "-.", ":"), strict=False):
        series = [_series(run.predictions.history, name) for run in result.splits.values()]
        label = f"stage {name.removeprefix(_MASS)}"
        _plot(mass, np.mean(series, axis=0), label=label, color="#444", linestyle=dashes)
    mass.set_visible(bool(stages))
    if stages:
        mass.set(title="High nodes' share of the mass", ylim=(0, 1))
        mass.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _series(history: History, name: str) -> NDArray[np.float64]:
    return np.array([epoch.get(name) for epoch in history], dtype=np.float64)


def _plot(axes: Axes, values: NDArray[np.float64], **style: object) -> None:
    (line,) = axes.plot(
        np.arange(1, len(values) + 1), values, marker="." if len(values) == 1 else ""
    )
    line.set(**style)
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
