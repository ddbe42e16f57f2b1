"""The faithfulness, degradation and attribution figures of a lesion graph."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import PercentFormatter

from fundusgraph.metrics.analyses import (
    FRACTIONS,
    GROUPS,
    HEADS,
    RATES,
    Values,
    degraded_qwk,
    faithfulness_scores,
    shares_by_grade,
)
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.results import RowResult, joined_analyses, load_analyses, scored_analyses
from fundusgraph.reporting.style import show_reason
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import FigureSpec

Splits = Mapping[int, Values]

_HEADS = {"fused": "With late fusion", "graph": "Graph alone"}
# The paper's three faults, and then ours.
_CURVES = (
    *("Missed", "Misclassified", "False copies of lesions"),
    *("False lesions anywhere", "Missed, graph alone"),
)
_LESIONS = ("Microaneurysms", "Haemorrhages", "Hard exudates", "Soft exudates")


def draw_analysis(layout: Layout, spec: FigureSpec, results: Sequence[RowResult]) -> Figure:
    """Draw a band of panels for each row. Each kind's function returns the end of its title."""
    draw, (width, height) = {
        "faithfulness": (_draw_faithfulness, (9.5, 5.6)),
        "degradation": (_draw_degradation, (6, 3.6)),
        "attribution": (_draw_attribution, (9.5, 3.8)),
    }[spec.kind]
    figure = Figure(figsize=(width, 0.5 + height * len(results)))
    bands = figure.subfigures(len(results), squeeze=False)[:, 0]
    for band, result in zip(bands, results, strict=True):
        title = result.row.label
        if splits := load_analyses(layout, spec, result):
            over = f"{len(splits)} splits" if len(splits) > 1 else f"split {min(splits)}"
            if result.folds:
                over = f"{OUT_OF_FOLD} ({len(splits)} of {result.folds} folds)"
                splits = dict(enumerate(scored_analyses(spec, result, splits)))
            title += f", {over}{draw(band, splits, spec)}"
        else:
            show_reason(band.subplots(), f"Not run: {result.row.not_run}")
        band.suptitle(title, fontsize="medium")
    return figure


def _draw_faithfulness(band: SubFigure, splits: Splits, spec: FigureSpec) -> str:
    """Draw the deletion and insertion curves, and the effect of the top lesions, for each head."""
    if not (values := joined_analyses(splits)):
        show_reason(band.subplots(), "Not drawn: no test photograph has three lesions in its graph")
        return ""
    scores = faithfulness_scores(values)
    panels = band.subplots(len(HEADS), 3, sharey="col", width_ratios=[3, 3, 2])
    for index, (head, (deletion, insertion, falls)) in enumerate(zip(HEADS, panels, strict=True)):
        ranked, random, inserted = (
            values[name][:, index].mean(axis=0) for name in ("ranked", "random", "inserted")
        )
        deletion.plot(FRACTIONS, ranked, label="Most important first")
        deletion.plot(FRACTIONS, random, "--", color="#555", label="At random")
        gap = f"Gap AUC {scores[f'deletion_gap_auc_{head}']:z.3f}"
        deletion.fill_between(FRACTIONS, ranked, random, alpha=0.2, lw=0, label=gap)
        deletion.set(title=f"{_HEADS[head]}: deletion", xlabel="Lesions deleted")
        deletion.legend()
        insertion.plot(FRACTIONS, inserted)
        insertion.set(title="Insertion, most important first", xlabel="Lesions inserted")
        for axes in (deletion, insertion):
            axes.set_ylabel("Expected grade")
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        heights = [scores[f"{name}_top_{head}"] for name in ("deleting", "keeping")]
        bars = falls.bar(["Deleted", "Kept alone"], heights, width=0.6)
        falls.bar_label(bars, fmt="{:z.3f}")
        falls.axhline(0, color="black", lw=0.6)
        falls.margins(y=0.15)
        falls.set(title="The top 20%", ylabel="Fall in the answer's probability")
    count = round(len(values["ranked"]) / len(splits))
    whose = " that it never saw, annotated" if spec.lesions == "unseen" else ""
    each = " each" * (len(splits) > 1)
    return f", {count:,} photographs{each}{whose or f', {spec.lesions}'} lesions"


def _draw_degradation(band: SubFigure, splits: Splits, spec: FigureSpec) -> str:
    """Draw the QWK against the share of lesions that each fault affects."""
    axes = band.subplots()
    by_split = [degraded_qwk(values, len(spec.dataset.grades)) for values in splits.values()]
    qwk = 100 * np.array([curves[: min(map(len, by_split))] for curves in by_split])
    for label, curves_by_split, marker in zip(_CURVES, qwk.swapaxes(0, 1), "os^Dv", strict=False):
        mean = curves_by_split.mean(axis=0)
        axes.plot(RATES, mean, marker=marker, markersize=4, label=label)
        if len(curves_by_split) > 1:
            sd = curves_by_split.std(axis=0, ddof=1)
            axes.fill_between(RATES, mean - sd, mean + sd, alpha=0.15, lw=0)
    axes.set(xlabel="Share of each photograph's lesions", ylabel="QWK × 100")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return ", mean ± sd" * (len(splits) > 1)


def _draw_attribution(band: SubFigure, splits: Splits, spec: FigureSpec) -> str:
    """Draw each grade's attribution by group of nodes and by lesion type."""
    values, (groups, types) = joined_analyses(splits), band.subplots(1, 2, sharey=True)
    _draw_shares(groups, values, "groups", [*map(str.capitalize, GROUPS)], spec, first_colour=0)
    _draw_shares(types, values, "types", _LESIONS, spec, first_colour=3)
    groups.set(title="By group of nodes", ylabel="Share of the attribution")
    types.set_title("By lesion type, where there is a lesion")
    return " pooled" * (len(splits) > 1)


def _draw_shares(
    axes: Axes,
    values: Values,
    name: str,
    labels: Sequence[str],
    spec: FigureSpec,
    first_colour: int,
) -> None:
    grades = np.arange(len(spec.dataset.grades))
    shares, counts = shares_by_grade(values, name, len(grades))
    for index, label in enumerate(labels):
        offset = 0.2 * (index - (len(labels) - 1) / 2)
        axes.bar(
            grades + offset, shares[:, index], 0.2, label=label, color=f"C{first_colour + index}"
        )
    axes.set_xticks(grades, [f"{grade}\nn = {n:,}" for grade, n in enumerate(counts)])
    axes.set(xlabel="Grade", ylim=(0, 1.22), yticks=np.linspace(0, 1, 6))
    axes.legend(ncols=2, loc="upper center", borderaxespad=0)
