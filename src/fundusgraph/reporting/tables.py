"""Writing a table as CSV, Markdown and LaTeX."""

import re

import pandas as pd

from fundusgraph.core.files import write_text
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.listings import write_frame
from fundusgraph.reporting.notes import describe_start
from fundusgraph.reporting.results import load_row
from fundusgraph.reporting.summary import Cell, Table, TableLine, summarise
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import TableSpec

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # At the start of a row, these would be taken for options of the line break before them.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def write_table(layout: Layout, spec: TableSpec) -> None:
    """Write a table's three files, from the predictions of its rows."""
    table = summarise(spec, [load_row(layout, row, embeddings=False) for row in spec.all_rows])
    paths = layout.table(spec.id)
    write_frame(paths["csv"], to_frame(table))
    write_text(paths["md"], to_markdown(table))
    write_text(paths["tex"], to_latex(table))


def to_frame(table: Table) -> pd.DataFrame:
    """The table with unrounded fractions, and each row's dataset, backbone and weights."""
    spec = table.spec
    scores = [f"{metric}_{part}" for metric in spec.columns for part in ("mean", "sd")]
    about = ["dataset", "synthetic", "splits", "backbone", "weights", "note"]
    rows = [
        [
            line.result.row.name,
            line.label,
            *line.marks,
            *(value for cell in line.cells for value in (cell.mean, cell.sd)),
            section.spec.dataset.name,
            section.spec.dataset.synthetic,
            *_provenance(line),
        ]
        for section in table.sections
        for line in section.lines
    ]
    return pd.DataFrame(rows, columns=["model", "label", *spec.marks, *scores, *about])


def to_markdown(table: Table) -> str:
    """The table as Markdown, with its caption and notes."""
    rule = [":--", *[":-:"] * len(table.spec.marks), *["--:"] * len(table.spec.columns)]
    # Markdown has only one row of headings.
    metrics = [METRICS[name].heading for name in table.spec.columns]
    headings = ["Method", *table.spec.marks, *metrics]
    rows = [list(map(escape_markdown, headings)), rule]
    for section in table.sections:
        if section.heading:
            rows.append([f"*{escape_markdown(section.heading)}*", *[""] * (len(rule) - 1)])
        for line in section.lines:
            ticks = ["✓" if mark else "" for mark in line.marks]
            cells = [f"**{cell.text}**" if cell.best else cell.text for cell in line.cells]
            rows.append([escape_markdown(line.label), *ticks, *cells])
    body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    notes = "".join(f"- {escape_markdown(note)}\n" for note in table.notes)
    return f"**{escape_markdown(table.caption)}**\n\n{body}\n{notes}"


def to_latex(table: Table) -> str:
    """The table as a LaTeX `table*`, with its caption and notes."""

    def row(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    def cell(score: Cell) -> str:
        mean, sign, sd = map(_escape_latex, score.text.partition(" ± "))
        text = _escape_latex(score.text)
        if table.stacked and sd:
            lines = rf"{mean}\\[-3pt]\scriptsize{sign}{sd}"
            text = rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"
        return rf"\textbf{{{text}}}" if score.best else text

    rows = []
    for section in table.sections:
        rows.append(r"\midrule")
        if section.heading:
            title = rf"\emph{{{_escape_latex(section.heading)}}}"
            rows.append(row([rf"\multicolumn{{{len(table.headings)}}}{{l}}{{{title}}}"]))
        for line in section.lines:
            ticks = [r"$\surd$" if mark else "" for mark in line.marks]
            rows.append(row([_escape_latex(line.label), *ticks, *map(cell, line.cells)]))
    alignment = "l" + "c" * len(table.spec.marks) + "r" * len(table.spec.columns)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}; for other than Latin text, LuaLaTeX.",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_escape_latex(table.caption)}}}",
        rf"\label{{tab:{table.spec.id}}}",
        # Shrinks a table that is wider than the text, and leaves a narrower one alone.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_latex_groups(table),
        row(list(map(_escape_latex, table.headings))),
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\footnotesize\raggedright",
        *map(_escape_latex, table.notes),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _latex_groups(table: Table) -> list[str]:
    """The upper row of headings and the rules under it, if the columns are grouped."""
    cells, rules, first = [], [], 1
    for title, span in table.groups:
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_escape_latex(title)}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + span - 1}}}"] * bool(title)
        first += span
    return [" & ".join(cells) + r" \\", "".join(rules)] if cells else []


def _provenance(line: TableLine) -> list[object]:
    """A line's `splits`, `backbone`, `weights` and `note`."""
    result = line.result
    if not result.splits:
        return [0, None, None, f"not run: {result.row.not_run}"]
    notes = [OUT_OF_FOLD] if result.folds else []
    if not result.first.run.has_model:
        return [len(result.splits), None, None, "; ".join([result.row.departures[0], *notes])]
    backbone = result.first.run.recipe.backbone
    return [len(result.splits), backbone.name, describe_start(result.first.run), "".join(notes)]


def escape_markdown(text: str) -> str:
    """Put text on one line, and escape what Markdown would read as markup."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
