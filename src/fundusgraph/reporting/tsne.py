"""t-SNE of the test eyes' embeddings."""

import textwrap
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray

from fundusgraph.reporting.results import RowResult
from fundusgraph.reporting.style import show_reason

_FEWEST_EYES = 4


def tsne_points(embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each eye's t-SNE coordinates, as (eyes, 2). All are 0 if too few embeddings are distinct.

    Embeddings of two dimensions are returned as they are. An archive stores those, because t-SNE
    turns a machine's rounding into another picture.
    """
    if embeddings.shape[1] == 2:
        return embeddings
    if len(np.unique(embeddings, axis=0)) < _FEWEST_EYES:
        return np.zeros((len(embeddings), 2), np.float32)
    # Slow to import, and no other figure needs it.
    from sklearn.manifold import TSNE

    start = "pca" if embeddings.shape[1] > 1 else "random"
    tsne = TSNE(perplexity=min(30, (len(embeddings) - 1) / 3), init=start, random_state=0)
    return np.asarray(tsne.fit_transform(embeddings), np.float32)


def draw_panels(results: Sequence[RowResult]) -> Figure:
    """A new figure with a t-SNE panel for each row."""
    figure = Figure(figsize=(panels_width(results), 4.4))
    fill_panels(figure, results)
    return figure


def panels_width(results: Sequence[RowResult]) -> float:
    """The width of the rows' panels and their legend, in inches."""
    return 1.6 + 4 * len(results)


def fill_panels(block: Figure | SubFigure, results: Sequence[RowResult]) -> None:
    """Draw each row's t-SNE from its first split, as models do not share an embedding space."""
    panels = block.subplots(1, len(results), squeeze=False)[0]
    legend: dict[str, Artist] = {}
    for axes, result in zip(panels, results, strict=True):
        _tsne_panel(axes, result)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    if legend:
        block.legend(
            list(legend.values()), list(legend), loc="outside right center", title="True grade"
        )


def _tsne_panel(axes: Axes, result: RowResult) -> None:
    axes.set(xticks=[], yticks=[], title=result.row.label)
    axes.spines[:].set(visible=True, color="#bbb")
    predictions = result.first.predictions if result.splits else None
    if predictions is None:
        show_reason(axes, f"Not run: {result.row.not_run}")
    elif not result.first.run.has_model:
        what = "an ensemble" if result.first.run.members else "a file of predictions"
        show_reason(axes, f"Not drawn: {what} has no embeddings")
    elif len(np.unique(predictions.embeddings, axis=0)) < _FEWEST_EYES:
        show_reason(axes, f"Not drawn: fewer than {_FEWEST_EYES} distinct embeddings")
    else:
        labels, points = predictions.test.labels, tsne_points(predictions.embeddings)
        grades = enumerate(result.row.dataset.grades)
        for (grade, name), marker in zip(grades, cycle("os^Dv"), strict=False):
            x, y = points[labels == grade].T
            axes.scatter(x, y, s=16, marker=marker, alpha=0.8, lw=0, label=f"{grade}: {name}")
        part = "fold" if result.folds else "split"
        title = f"{result.row.label}, {part} {min(result.splits)}, {len(labels):,} eyes"
        axes.set_title(textwrap.fill(title, 50))
