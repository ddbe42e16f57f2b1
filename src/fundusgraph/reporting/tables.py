"""Writing a table as CSV, Markdown and LaTeX."""

import re
from collections.abc import Iterable

import pandas as pd

from fundusgraph.core.files import write_text
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.listings import write_frame
from fundusgraph.reporting.notes import describe_start, either, interval_note, significance_note
from fundusgraph.reporting.results import load_row
from fundusgraph.reporting.significance import Statistics
from fundusgraph.reporting.summary import Cell, Table, TableLine, summarise
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import SIZE_COLUMNS, TableSpec
from fundusgraph.study.rows import OVERRIDDEN, TUNED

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
    "≤": r"$\leq$",
    "▼": r"$\scriptstyle\bigtriangledown$",
    "▲": r"$\scriptstyle\bigtriangleup$",
}
_OPENING = {'"': "``", "'": "`"}


def write_table(layout: Layout, spec: TableSpec) -> None:
    """Write a table's three files, from the predictions of its rows."""
    results = [load_row(layout, row, embeddings=False) for row in spec.all_rows]
    statistics = Statistics([spec], results) if spec.intervals or spec.significance else None
    table = summarise(spec, results, statistics)
    paths = layout.table(spec.id)
    write_frame(paths["csv"], to_frame(table))
    write_text(paths["md"], to_markdown(table))
    write_text(paths["tex"], to_latex(table))


def to_frame(table: Table) -> pd.DataFrame:
    """The table with unrounded fractions, and each row's dataset, backbone and weights."""
    spec = table.spec
    scores = [heading for name in spec.columns for heading in _csv_fields(name)]
    about = ["dataset", "synthetic", "splits", "backbone", "weights", "note", "scored_on"]
    rows = [
        [
            line.result.row.name,
            line.label,
            *line.marks,
            *(
                value
                for name, cell in zip(spec.columns, line.cells, strict=True)
                for value in (cell.mean, cell.sd)[: len(_csv_fields(name))]
            ),
            section.spec.dataset.name,
            section.spec.dataset.synthetic,
            *_provenance(line),
            spec.scored_on,
        ]
        for section in table.sections
        for line in section.lines
    ]
    return pd.DataFrame(rows, columns=["model", "label", *spec.marks, *scores, *about])


def to_markdown(table: Table) -> str:
    """The table as Markdown, with its caption and notes."""

    def cell(score: Cell) -> str:
        mark = score.significance if table.spec.significance else ""
        interval = f"({score.interval})" if table.spec.intervals and score.interval else ""
        text = f"**{score.text}**" if score.best else score.text
        return f"{mark} {text} {interval}".strip()

    rule = [":--", *[":-:"] * len(table.spec.marks), *["--:"] * len(table.spec.columns)]
    rows = [list(map(escape_markdown, table.full_headings)), rule]
    for section in table.sections:
        if section.heading:
            rows.append([f"*{escape_markdown(section.heading)}*", *[""] * (len(rule) - 1)])
        for line in section.lines:
            ticks = ["✓" if mark else "" for mark in line.marks]
            rows.append([escape_markdown(line.label), *ticks, *map(cell, line.cells)])
    body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    notes = markdown_list(_notes(table))
    return f"**{escape_markdown(table.caption)}**\n\n{body}\n{notes}"


def to_latex(table: Table) -> str:
    """The table as a LaTeX `table*`, with its caption and notes."""

    def row(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    rows = []
    for section in table.sections:
        rows.append(r"\midrule")
        if section.heading:
            title = rf"\emph{{{escape_latex(section.heading)}}}"
            rows.append(row([rf"\multicolumn{{{len(table.headings)}}}{{l}}{{{title}}}"]))
        for line in section.lines:
            ticks = [r"$\surd$" if mark else "" for mark in line.marks]
            cells = [_latex_cell(cell, table) for cell in line.cells]
            rows.append(row([escape_latex(line.label), *ticks, *cells]))
    alignment = "l" + "c" * len(table.spec.marks) + "r" * len(table.spec.columns)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}; for other than Latin text, LuaLaTeX.",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{escape_latex(table.caption)}}}",
        rf"\label{{tab:{table.spec.id}}}",
        # Shrinks a table that is wider than the text, and leaves a narrower one alone.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_latex_groups(table),
        row(list(map(escape_latex, table.headings))),
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\footnotesize\raggedright",
        *map(escape_latex, _notes(table)),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _latex_cell(cell: Cell, table: Table) -> str:
    """A score after its mark. Its interval, and in a wide table its sd, go under it."""
    mean, _, sd = cell.text.partition(" ± ")
    texts = [mean, f"± {sd}"] if table.stacked and sd else [cell.text]
    first, *under = (
        rf"\textbf{{{text}}}" if cell.best else text for text in map(escape_latex, texts)
    )
    if table.spec.significance and cell.significance:
        first = rf"{escape_latex(cell.significance)}\,{first}"
    if table.spec.intervals and cell.interval:
        under.append(f"({cell.interval})")
    if not under:
        return first
    lines = r"\\[-3pt]\scriptsize ".join([first, *under])
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"


def _notes(table: Table) -> list[str]:
    """Notes on the intervals and marks that the table carries, and then its other notes."""
    spec, lines = table.spec, [line for section in table.sections for line in section.lines]
    results = [line.result for line in lines]
    notes = [interval_note(results)] if spec.intervals else []
    if spec.significance:
        proposed = next(line.label for line in lines if line.result.row.name == spec.proposed)
        notes.append(significance_note(proposed, results))
    return [*notes, *table.notes]


def _csv_fields(column: str) -> list[str]:
    """A column's headings in the CSV file: those of its mean and sd, or a count's own name."""
    return [column] if column in SIZE_COLUMNS else [f"{column}_mean", f"{column}_sd"]


def _latex_groups(table: Table) -> list[str]:
    """The upper row of headings and the rules under it, if the columns are grouped."""
    cells, rules, first = [], [], 1
    for title, span in table.groups:
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(title)}}}")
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
    runs = [split.run for split in result.splits.values()]
    backbones = either(run.recipe.backbone.name for run in runs)
    notes += [text for text in result.row.departures if text in (TUNED, OVERRIDDEN)]
    return [len(result.splits), backbones, either(map(describe_start, runs)), "; ".join(notes)]


def escape_markdown(text: str) -> str:
    """Put text on one line, and escape what Markdown would read as markup."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def markdown_list(items: Iterable[str]) -> str:
    """A bulleted list. An item that starts with a label such as "+ GNN" opens no list in it."""
    texts = (re.sub(r"^(\d*)([-+.)] )", r"\1\\\2", escape_markdown(item)) for item in items)
    return "".join(f"- {text}\n" for text in texts)


def escape_latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
    # LaTeX sets a straight quote as a closing one, so those that open become backticks.
    return re.sub(r"""(?<![^ (])(["'])(?=\w)""", lambda quote: _OPENING[quote[1]], escaped)
