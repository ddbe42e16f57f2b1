"""The ROC, confusion and calibration figures, which need only the rows' predictions."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from fundusgraph.metrics.calibration import (
    SENSITIVITY,
    Flags,
    Floats,
    first_referable,
    referable_probability,
)
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.metrics.predictions import Predictions
from fundusgraph.reporting.results import RowResult
from fundusgraph.reporting.style import show_reason

_COLOURS = 7
_GRID = np.linspace(0, 1, 1001)
_MOST_BINS, _LEAST_IN_BIN = 10, 10
# With more grades than this, a confusion matrix has no room for its counts.
_MOST_NUMBERED = 12
_LEGEND_LINE = 0.17  # In inches.


def draw_roc(results: Sequence[RowResult]) -> Figure:
    """Draw each row's ROC curve for referable disease, with a dot at its referral threshold."""
    figure = Figure(figsize=(4.8, 5.5 + _LEGEND_LINE * len(results)))
    block = _block(figure)
    axes = block.subplots()
    _unit_square(axes, "1 \N{MINUS SIGN} specificity", "Sensitivity")
    for result, label, style in _drawn_rows(axes, results):
        if (auc := result.mean_and_sd("referable_auc")[0]) is None:
            axes.plot([], [], " ", label=f"{label}: no AUC, as a set has eyes of only one kind")
            continue
        curve = mean_roc(result.tests(result.splits))
        axes.plot(*curve, label=f"{label}: AUC {100 * auc:.2f}", clip_on=False, **style)
        sensitivity = result.mean_and_sd("referable_sensitivity")[0]
        specificity = result.mean_and_sd("referable_specificity")[0]
        if sensitivity is not None and specificity is not None:
            axes.plot(
                1 - specificity, sensitivity, "o", mec="white", zorder=3, clip_on=False, **style
            )
    dots = f"Dots: the threshold set on validation eyes for {SENSITIVITY:.0%} sensitivity"
    axes.set_title(f"{_referable(results)}{_about(results, 'mean of')}")
    block.legend(loc="outside lower center", title=dots, alignment="left")
    return figure


def mean_roc(tests: Sequence[Predictions]) -> tuple[Floats, Floats]:
    """The false and true positive rates of referable disease, along the ROC curve.

    Several test sets' curves are averaged vertically, so the area is the mean of their AUCs.
    """
    from sklearn.metrics import roc_curve  # Slow to import, and most figures do without it.

    screened = [test.screened for test in tests]
    curves = [roc_curve(s.referable, referable_probability(s.probabilities))[:2] for s in screened]
    if len(curves) == 1:
        return curves[0][0], curves[0][1]
    mean = np.mean([np.interp(_GRID, *curve) for curve in curves], axis=0)
    return np.append(0, _GRID), np.append(0, mean)


def draw_calibration(results: Sequence[RowResult]) -> Figure:
    """Draw reliability diagrams of each row's referable probability and most probable grade."""
    figure = Figure(figsize=(8.4, 4.9 + _LEGEND_LINE * len(results)))
    block = _block(figure)
    referral, grade = block.subplots(1, 2)
    _unit_square(referral, "Predicted probability", "Share of the eyes that are referable")
    _unit_square(grade, "Predicted probability", "Share of the eyes that have that grade")
    referral.set_title(_referable(results))
    grade.set_title("The most probable grade")
    for result, label, style in _drawn_rows(referral, results):
        tests = result.tests(result.splits)
        chances = np.concatenate([test.screened.probabilities for test in tests])
        labels = np.concatenate([test.labels for test in tests])
        referable = labels >= first_referable(chances.shape[1])
        bins = min(max(len(tests[0].ids) // _LEAST_IN_BIN, 1), _MOST_BINS)
        style |= {"marker": "o", "markersize": 3.5, "clip_on": False}
        label += f": ECE {100 * (result.mean_and_sd('calibration_error')[0] or 0):.2f}"
        referral.plot(
            *reliability(referable, referable_probability(chances), bins), label=label, **style
        )
        grade.plot(
            *reliability(chances.argmax(axis=1) == labels, chances.max(axis=1), bins), **style
        )
    title = f"Calibrated probabilities, in bins of equal count{_about(results, 'pooled over')}"
    block.legend(loc="outside lower center", title=title, alignment="left")
    return figure


def reliability(happened: Flags, probabilities: Floats, bins: int) -> tuple[Floats, Floats]:
    """The mean probability and the observed share in each of so many bins of equal count."""
    from sklearn.calibration import calibration_curve  # Slow to import, as above.

    # Further digits depend on the machine, and a sum of probabilities can round to above 1.
    rounded = probabilities.round(6)
    observed, predicted = calibration_curve(happened, rounded, n_bins=bins, strategy="quantile")
    return predicted.round(4), observed


def draw_confusion(results: Sequence[RowResult]) -> Figure:
    """Draw each row's confusion matrix, shaded by the share of each true grade's eyes."""
    across = 2 if len(results) == 4 else min(len(results), 3)
    down = math.ceil(len(results) / across)
    figure = Figure(figsize=(1.8 + 3.2 * across, 0.5 + 3.4 * down))
    panels = figure.subplots(down, across, squeeze=False).ravel()
    for axes in panels[len(results) :]:
        axes.remove()
    for number, (axes, result) in enumerate(zip(panels, results, strict=False)):
        axes.set_title(textwrap.fill(result.row.label, 40) + _about([result], "summed over"))
        if result.splits:
            _confusion_panel(axes, result, with_names=number % across == 0)
        else:
            show_reason(axes, f"Not run: {result.row.not_run}")
    if images := [image for axes in panels for image in axes.images]:
        label = "Share of the true grade's eyes"
        figure.colorbar(images[0], ax=panels[: len(results)], shrink=0.7 / down, label=label)
    return figure


def _confusion_panel(axes: Axes, result: RowResult, with_names: bool) -> None:
    counts = np.sum([test.scores.confusion for test in result.tests(result.splits)], axis=0)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    axes.set(xlabel="Predicted grade", ylabel="True grade" if with_names else "")
    axes.spines[:].set(visible=True, color="#bbb")
    if len(counts) > _MOST_NUMBERED:
        return
    grades = range(len(counts))
    names = [textwrap.fill(f"{n}: {name}", 16) for n, name in enumerate(result.row.dataset.grades)]
    axes.set_xticks(grades)
    axes.set_yticks(grades, names if with_names else None)
    for (true, predicted), count in np.ndenumerate(counts):
        colour = "white" if shares[true, predicted] > 0.6 else "black"
        axes.text(predicted, true, f"{count:,}", ha="center", va="center", color=colour)


def _drawn_rows(
    axes: Axes, results: Sequence[RowResult]
) -> Iterator[tuple[RowResult, str, dict[str, Any]]]:
    """Yield each row that was run, with its label and line style. The legend names the others."""
    for number, result in enumerate(results):
        label = textwrap.fill(result.row.label, 55)
        if result.splits:
            dashes = ("-", "--", ":", "-.")[number // _COLOURS % 4]
            yield result, label, {"color": f"C{number % _COLOURS}", "linestyle": dashes}
        else:
            axes.plot([], [], " ", label=f"{label}: not run")


def _block(figure: Figure) -> SubFigure:
    """Room for panels and their legend. The figure's own legend would cover a notice under it."""
    return figure.add_subfigure(figure.add_gridspec()[0])


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color="#888", lw=0.8)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up)


def _referable(results: Sequence[RowResult]) -> str:
    return f"Referable: grade {first_referable(len(results[0].row.dataset.grades))} or worse"


def _about(results: Sequence[RowResult], joined_by: str) -> str:
    """A further line of a title, on the eyes behind the rows. Empty if no row was run."""
    phrases = []
    for result in (result for result in results if result.splits):
        count, eyes = len(result.splits), [len(test.ids) for test in result.tests(result.splits)]
        how = f"{joined_by} {count} splits" if count > 1 else f"split {min(result.splits)}"
        size = f"{'about ' * (len(set(eyes)) > 1)}{round(np.mean(eyes)):,}"
        phrases.append(
            f"{size} {result.row.scored_on} eyes, {OUT_OF_FOLD if result.folds else how}"
        )
    return "".join(f"\n{phrase}" for phrase in dict.fromkeys(phrases))
