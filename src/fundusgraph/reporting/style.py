"""One look for every figure, and files that are the same each time."""

import io
import textwrap
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def figure_style() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", Path(__file__).with_name("figures.mplstyle")])


def render(figure: Figure, suffix: str, dpi: int = 200) -> bytes:
    buffer = io.BytesIO()
    undated = {"CreationDate": None} if suffix == "pdf" else None
    figure.savefig(buffer, format=suffix, dpi=dpi, metadata=undated)
    return buffer.getvalue()


def bare(grid: Any) -> Any:
    """An array of panels for pictures, without their ticks and frames."""
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
    return grid


def excuse(axes: Axes, reason: str) -> None:
    """Say in an empty panel why it is empty."""
    axes.set(xticks=[], yticks=[])
    axes.text(
        0.5,
        0.5,
        textwrap.fill(reason, 45, replace_whitespace=False),
        ha="center",
        va="center",
        transform=axes.transAxes,
    )
