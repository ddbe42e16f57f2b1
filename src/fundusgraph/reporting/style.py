"""The style and the helpers that all figures share."""

import io
import textwrap
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def figure_style() -> AbstractContextManager[None]:
    """A context in which matplotlib uses figures.mplstyle, whatever the user's settings are."""
    return matplotlib.style.context(["default", Path(__file__).with_name("figures.mplstyle")])


def render(figure: Figure, suffix: str, dpi: int = 200) -> bytes:
    """A figure as PNG or PDF bytes. They hold no date, so they are the same each time."""
    buffer = io.BytesIO()
    undated = {"CreationDate": None} if suffix == "pdf" else None
    figure.savefig(buffer, format=suffix, dpi=dpi, metadata=undated)
    return buffer.getvalue()


def hide_axes(grid: Any) -> Any:
    """Remove the ticks and frames from an array of axes, and return the array."""
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
    return grid


def show_reason(axes: Axes, reason: str) -> None:
    """Write in an empty panel why it is empty."""
    axes.set(xticks=[], yticks=[])
    axes.text(
        0.5,
        0.5,
        textwrap.fill(reason, 45, replace_whitespace=False),
        ha="center",
        va="center",
        transform=axes.transAxes,
    )
