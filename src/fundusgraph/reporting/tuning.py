"""The table and the plot of a model's sweep, from the validation scores of its candidates."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fundusgraph.core.files import atomic_file, write_text
from fundusgraph.core.formats import Record
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.reporting.listings import write_frame
from fundusgraph.reporting.results import SYNTHETIC_NOTICE, RowResult
from fundusgraph.reporting.style import figure_style, render
from fundusgraph.reporting.tables import escape_latex, escape_markdown, markdown_list
from fundusgraph.reporting.tuning_notes import (
    chosen_index,
    override_notes,
    phrase,
    selection_metric,
)
from fundusgraph.study.plan import Study
from fundusgraph.study.tuning import describe_point, points

# The style has so many colours.
_MOST_NAMED_LINES = 7
_PANELS_ACROSS = 3
_DIVERGED = (
    "A run has diverged if its loss or its outputs stopped being finite. It has no score, and "
    "cannot be chosen."
)


@dataclass(frozen=True)
class SweepTable:
    """A sweep's validation scores, with a line for each candidate and a column for each split."""

    name: str
    result: RowResult

    @cached_property
    def settings(self) -> list[dict[str, str]]:
        """Each candidate's swept keys and values, as text."""
        return list(map(describe_point, points(self.result.row.grid)))

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """The scores that chose, times 100, as (candidates, splits). NaN where undefined."""
        metric = selection_metric(self.result)
        by_split = [
            [candidate["validation"].get(metric) for candidate in self._candidates(split)]
            for split in self.result.splits
        ]
        return 100 * np.array(by_split, np.float64).T

    @cached_property
    def diverged(self) -> NDArray[np.bool_]:
        """Whether each run's training diverged, as (candidates, splits)."""
        by_split = map(self._candidates, self.result.splits)
        return np.array([[run.get("diverged", False) for run in runs] for runs in by_split]).T

    @cached_property
    def chosen(self) -> list[int]:
        """The line of the candidate that each split chose."""
        return [chosen_index(self.result, split) for split in self.result.splits]

    @property
    def metric(self) -> str:
        return f"Validation {METRICS[selection_metric(self.result)].heading}"

    @property
    def caption(self) -> str:
        row = self.result.row
        data = row.dataset.title + ", synthetic" * row.dataset.synthetic
        return f"The sweep of {row.label} ({data})"

    @property
    def headings(self) -> list[str]:
        return [*self.settings[0], *(f"Split {split}" for split in self.result.splits), "Mean"]

    @property
    def lines(self) -> list[list[tuple[str, bool]]]:
        """Each cell's text, and whether it is the score of a chosen candidate."""
        return [
            [
                *((value, False) for value in self.settings[line].values()),
                *(
                    ("diverged" if self.diverged[line, at] else _printed(score), line == chosen)
                    for at, (score, chosen) in enumerate(zip(scores, self.chosen, strict=True))
                ),
                (_printed(scores.mean()), False),
            ]
            for line, scores in enumerate(self.scores)
        ]

    @property
    def notes(self) -> list[str]:
        folders = (f"split {n}, models/{run.run.id}" for n, run in self.result.splits.items())
        return [
            *[SYNTHETIC_NOTICE] * self.result.row.dataset.synthetic,
            f"{self.metric} times 100. The same eyes chose each run's epoch, so these scores are "
            "optimistic.",
            "Bold marks the setting that a split chose, which is the first of any equals. Only "
            "that one is tested. The mean chooses nothing, because one split's validation eyes "
            "can be another's test eyes.",
            *[_DIVERGED] * bool(self.diverged.any()),
            *override_notes(self.result),
            f"The chosen models: {'; '.join(folders)}.",
        ]

    def to_frame(self) -> pd.DataFrame:
        """A row for each candidate in each split, with all its validation scores unrounded."""
        runs = (run for split in self.result.splits for run in self._candidates(split))
        metrics = dict.fromkeys(key for run in runs for key in run["validation"])
        rows = [
            {
                "split": split,
                "chosen": line == chosen,
                **{f"swept_{key}": value for key, value in self.settings[line].items()},
                **{f"validation_{key}": candidate["validation"].get(key) for key in metrics},
                "diverged": candidate.get("diverged", False),
                "epoch": candidate.get("epoch"),
                "run": candidate["run"],
                "sweep": self.result.splits[split].run.chosen_by,
            }
            for split, chosen in zip(self.result.splits, self.chosen, strict=True)
            for line, candidate in enumerate(self._candidates(split))
        ]
        return pd.DataFrame(rows).astype({"epoch": "Int64"})

    def to_markdown(self) -> str:
        rule = [":--" if at < len(self.settings[0]) else "--:" for at in range(len(self.headings))]
        cells = (
            [f"**{text}**" if bold else escape_markdown(text) for text, bold in line]
            for line in self.lines
        )
        rows = [list(map(escape_markdown, self.headings)), rule, *cells]
        body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        return f"**{escape_markdown(self.caption)}**\n\n{body}\n{markdown_list(self.notes)}"

    def to_latex(self) -> str:
        cells = (
            [rf"\textbf{{{text}}}" if bold else escape_latex(text) for text, bold in line]
            for line in self.lines
        )
        heading, *rows = (
            " & ".join(row) + r" \\" for row in [list(map(escape_latex, self.headings)), *cells]
        )
        alignment = ("l" * len(self.settings[0])).ljust(len(self.headings), "r")
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}.",
            *(r"\begin{table*}", r"\centering", rf"\caption{{{escape_latex(self.caption)}}}"),
            rf"\label{{tab:sweep.{self.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", heading, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}"),
            r"\par\smallskip\footnotesize\raggedright",
            *map(escape_latex, self.notes),
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def _candidates(self, split: int) -> list[Record]:
        return self.result.splits[split].predictions.record["sweep"]["candidates"]


def write_sweeps(study: Study, results: Sequence[RowResult]) -> list[SweepTable]:
    """Write the table and the plot of each of the study's sweeps, and return the tables."""
    by_row = {(result.row.dataset.name, result.row.name): result for result in results}
    tables = [
        SweepTable(name, by_row[row.dataset.name, row.name]) for name, row in study.sweeps.items()
    ]
    for table in tables:
        paths = study.layout.sweep(table.name)
        write_frame(paths["csv"], table.to_frame())
        write_text(paths["md"], table.to_markdown())
        write_text(paths["tex"], table.to_latex())
        with figure_style():
            figure = draw_sweep_table(table)
            for suffix in ("png", "pdf"):
                with atomic_file(paths[suffix]) as partial:
                    partial.write_bytes(render(figure, suffix))
    return tables


def draw_sweep_table(table: SweepTable) -> Figure:
    """Plot the validation score against each swept key, in a panel for each."""
    every = list(table.settings[0])
    keys = [key for key in every if len({each[key] for each in table.settings}) > 1] or every[:1]
    across, down = min(len(keys), _PANELS_ACROSS), -(-len(keys) // _PANELS_ACROSS)
    figure = Figure(figsize=(1.8 + 3.2 * across, 3.2 * down))
    panels = figure.subplots(down, across, sharey=True, squeeze=False)
    for axes, key in zip(panels.flat, keys, strict=False):
        _draw_panel(axes, table, key, [other for other in keys if other != key])
    # Long names and legends get room of their own, or they would squeeze the panels flat.
    overhangs = [axes.get_tightbbox().intervaly - axes.bbox.intervaly for axes in panels.flat]
    figure.set_figheight(1 + down * (2.4 + np.ptp(overhangs) / figure.dpi))
    for axes in panels.flat[len(keys) :]:
        axes.set_visible(False)
    for axes in panels[:, 0]:
        axes.set_ylabel(f"{table.metric} × 100")
    figure.suptitle(textwrap.fill(table.caption, round(12 * figure.get_figwidth())))
    legend = "Dots are splits, lines are their means, and rings are the splits' choices."
    legend += "\nA cross marks a setting that diverged in some split." * bool(table.diverged.any())
    warning = f"\n{SYNTHETIC_NOTICE}" * table.result.row.dataset.synthetic
    figure.supxlabel(legend + warning, fontsize="small")
    return figure


def _draw_panel(axes: Axes, table: SweepTable, key: str, others: Sequence[str]) -> None:
    """Draw a line over one key's values for each combination of the other keys."""
    values = list(dict.fromkeys(settings[key] for settings in table.settings))
    x = np.array([values.index(settings[key]) for settings in table.settings], np.float64)
    groups: dict[str, list[int]] = {}
    for line, settings in enumerate(table.settings):
        groups.setdefault(phrase({other: settings[other] for other in others}), []).append(line)
    named = len(groups) <= _MOST_NAMED_LINES
    for number, (label, lines) in enumerate(groups.items()):
        x[lines] += 0.3 * ((number + 0.5) / len(groups) - 0.5)  # So that equal scores all show.
        colour, scores = f"C{number}" if named else "grey", table.scores[lines]
        axes.plot(x[lines], scores.mean(axis=1), "_-", color=colour, label=textwrap.fill(label, 45))
        axes.plot(x[lines], scores, ".", color=colour, alpha=0.5)
        # These have no score, so they sit on the axis, whatever its range.
        lost, on_axis = x[lines][table.diverged[lines].any(axis=1)], axes.get_xaxis_transform()
        axes.plot(
            lost, 0 * lost, "x", color=colour, transform=on_axis, clip_on=False, in_layout=False
        )
    best = table.scores[table.chosen, range(len(table.chosen))]
    axes.plot(x[table.chosen], best, "o", color="black", fillstyle="none", markersize=8)
    axes.set_xticks(range(len(values)), [textwrap.fill(value, 30) for value in values])
    if len(values) * max(map(len, values)) > 40:
        axes.tick_params(axis="x", labelrotation=90)
    axes.set(xlabel=key, xlim=(-0.4, len(values) - 0.6), ymargin=0.1)
    if others and named:
        axes.legend(fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1))


def _printed(score: float) -> str:
    return "n/a" if np.isnan(score) else f"{score:z.2f}"
