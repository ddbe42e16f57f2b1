"""t-SNE of the test eyes' embeddings."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from fundusgraph.reporting.results import NOT_RUN, RowResult
from fundusgraph.reporting.style import excuse

_FEWEST_EYES = 4


def draw_panels(results: Sequence[RowResult]) -> Figure:
    """A panel for each row, from its first split: different models' embeddings cannot be pooled."""
    figure = Figure(figsize=(1.6 + 4 * len(results), 4.4))
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    legend: dict[str, Artist] = {}
    for axes, result in zip(panels, results, strict=True):
        _tsne_panel(axes, result)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    if legend:
        figure.legend(
            list(legend.values()), list(legend), loc="outside right center", title="True grade"
        )
    return figure


def _tsne_panel(axes: Axes, result: RowResult) -> None:
    axes.set(xticks=[], yticks=[], title=result.row.label)
    axes.spines[:].set(visible=True, color="#bbb")
    predictions = result.first.predictions if result.splits else None
    if predictions is None:
        excuse(axes, f"Not run: {NOT_RUN}")
    elif len(np.unique(predictions.embeddings, axis=0)) < _FEWEST_EYES:
        excuse(axes, f"Not drawn: fewer than {_FEWEST_EYES} distinct embeddings")
    else:
        labels, embeddings = predictions.test.labels, predictions.embeddings
        start = "pca" if embeddings.shape[1] > 1 else "random"
        tsne = TSNE(perplexity=min(30, (len(labels) - 1) / 3), init=start, random_state=0)
        points = tsne.fit_transform(embeddings)
        grades = enumerate(result.row.dataset.grades)
        for (grade, name), marker in zip(grades, cycle("os^Dv"), strict=False):
            x, y = points[labels == grade].T
            axes.scatter(x, y, s=16, marker=marker, alpha=0.8, lw=0, label=f"{grade}: {name}")
        axes.set_title(f"{result.row.label}, split {min(result.splits)}, {len(labels):,} eyes")
