"""A row's training curves, as the points of small SVG charts.

A report can hold hundreds of them, which would take minutes and megabytes with matplotlib.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.history import History
from fundusgraph.reporting.results import RowResult

WIDTH, HEIGHT = 200, 100
_MOST_POINTS = 50
_BY_STAGE = {
    "high_mass_stage": "High nodes' share of the mass",
    "high_cosine_stage": "Cosine between high nodes",
    "update_size_stage": "Update's length over a token's",
}
_RECONSTRUCTION = {"reconstruction_loss": "model", "constant_reconstruction": "constant"}

Series = NDArray[np.float64]
Point = tuple[int, int]


@dataclass(frozen=True)
class Curve:
    """One line of a chart, in SVG units from the top left. `dot` marks the epoch that was kept."""

    name: str
    points: list[Point]
    dot: Point | None


@dataclass(frozen=True)
class Chart:
    """Some curves over the epochs, on a vertical axis from `low` to `high`."""

    title: str
    low: float
    high: float
    epochs: int
    curves: list[Curve]


def training_charts(result: RowResult) -> list[Chart]:
    """Charts of each split's loss and validation score, and of MVGFDR's graph statistics."""
    runs = {f"split {number}": run.predictions for number, run in result.splits.items()}
    metric = result.first.run.recipe.select_by

    def by_split(name: str) -> dict[str, Series]:
        return {split: _series(run.history, name) for split, run in runs.items()}

    first = result.first.predictions.history
    logged, first_split = first[0] if first else {}, f"split {min(result.splits)}"

    def by_stage(prefix: str) -> dict[str, Series]:
        names = (name for name in logged if name.startswith(prefix))
        return {f"stage {name.removeprefix(prefix)}": _series(first, name) for name in names}

    errors = {label: _series(first, name) for name, label in _RECONSTRUCTION.items()}
    kept = {split: run.record["model"]["epoch"] for split, run in runs.items()}
    heading = METRICS[metric].heading
    charts = (
        _chart("Training loss", by_split("loss"), {}),
        _chart(f"Validation {heading}; dot: kept", by_split(f"validation_{metric}"), kept),
        *(_chart(f"{title}, {first_split}", by_stage(key), {}) for key, title in _BY_STAGE.items()),
        _chart(f"Reconstruction loss, {first_split}", errors, {}),
    )
    return [chart for chart in charts if chart]


def _series(history: History, name: str) -> Series:
    return np.array([epoch.get(name) for epoch in history], dtype=np.float64)


def _chart(title: str, series: Mapping[str, Series], kept: Mapping[str, int]) -> Chart | None:
    """Scale the series to one chart, with at most about 50 points each. None if all are empty."""
    known = np.concatenate([[], *(values[np.isfinite(values)] for values in series.values())])
    if not known.size:
        return None
    low, high, epochs = known.min(), known.max(), max(map(len, series.values()))
    curves = []
    for name, values in series.items():
        x = np.arange(len(values)) / max(epochs - 1, 1) * WIDTH
        y = (high - values) / ((high - low) or 1) * HEIGHT
        points = {int(i): (round(x[i]), round(y[i])) for i in np.flatnonzero(np.isfinite(values))}
        dot = kept.get(name, 0) - 1
        shown = {dot, *np.linspace(0, len(values) - 1, _MOST_POINTS).round().astype(int).tolist()}
        curves.append(Curve(name, [points[i] for i in points if i in shown], points.get(dot)))
    return Chart(title, float(low), float(high), epochs, curves)
