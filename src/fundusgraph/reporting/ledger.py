"""The papers' printed figures beside ours, and the verdicts on their claims."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fundusgraph.core.csvfile import write_csv
from fundusgraph.metrics.analyses import Values, degraded_qwk, faithfulness_scores
from fundusgraph.reporting.comparability import Match, compare
from fundusgraph.reporting.placing import ABSENT, Place, places
from fundusgraph.reporting.results import RowResult, load_analyses, scored_analyses
from fundusgraph.reporting.significance import Statistics
from fundusgraph.reporting.verdicts import Judgement, judge
from fundusgraph.study.plan import Study
from fundusgraph.study.published import Note, Paper, PublishedDataset, load_paper, published_files

# A printed column, and the metric of ours that stands beside it.
Column = tuple[str, str]


@dataclass(frozen=True)
class Pair:
    """In the paper's units. Synthetic results have no `difference`."""

    printed: float | None
    notes: tuple[Note, ...] = ()
    ours: float | None = None
    difference: float | None = None


@dataclass(frozen=True)
class Entry:
    """A printed row. Without a `result` of ours, `not_run` says why."""

    data: PublishedDataset
    name: str
    label: str
    pairs: Sequence[Pair]
    result: RowResult | None = None
    match: Match | None = None
    not_run: str = ABSENT

    def beside(self, result: RowResult, match: Match, ours: Sequence[float | None]) -> "Entry":
        pairs = []
        for pair, value in zip(self.pairs, ours, strict=True):
            if value is not None and pair.printed is not None and not result.row.dataset.synthetic:
                pair = replace(pair, difference=value - pair.printed)
            pairs.append(replace(pair, ours=value))
        return replace(self, pairs=pairs, result=result, match=match, not_run="")


@dataclass(frozen=True)
class Sheet:
    """What one of the paper's tables or figures prints."""

    id: str
    title: str
    columns: Sequence[Column]
    entries: Sequence[Entry]
    notes: Sequence[Note] = ()

    @property
    def decimals(self) -> int:
        """Three for fractions, and two for figures times 100."""
        printed = (pair.printed or 0 for entry in self.entries for pair in entry.pairs)
        return 3 if max(printed, default=0) < 1 else 2


@dataclass(frozen=True)
class Ledger:
    paper: Paper
    sheets: Sequence[Sheet]
    judgements: Mapping[str, Judgement]


def make_ledgers(study: Study, statistics: Statistics) -> list[Ledger]:
    """One for each paper of which the study has a table or a figure with printed numbers."""
    papers = map(load_paper, published_files(study.settings.config_dir if study.settings else None))
    return [
        Ledger(
            paper,
            [
                *(_table_sheet(study, paper, name, statistics) for name in paper.tables),
                *(_figure_sheet(study, paper, name, statistics) for name in paper.figures),
            ],
            {name: judge(it, paper, study, statistics) for name, it in paper.claims.items()},
        )
        for paper in papers
        if paper.tables.keys() & study.tables.keys() or paper.figures.keys() & study.figures.keys()
    ]


def write_ledger(path: Path, ledgers: Sequence[Ledger]) -> None:
    """A line for each printed figure, and then for each claim."""
    header = (
        *("paper", "source", "dataset", "model", "metric", "printed", "derived", "our_dataset"),
        *("our_metric", "ours", "difference", "claim", "verdict", "comparability", "differences"),
        "note",
    )
    lines = (
        {"paper": ledger.paper.name, **line}
        for ledger in ledgers
        for line in (*_figure_lines(ledger), *_claim_lines(ledger))
    )
    write_csv(path, header, ([line.get(name) for name in header] for line in lines))


def _table_sheet(study: Study, paper: Paper, name: str, statistics: Statistics) -> Sheet:
    table, found = paper.tables[name], places(study, paper, name)
    columns = _columns(table.columns, table.readings)
    entries = []
    for dataset, rows in table.printed.items():
        place = min(found[dataset], key=lambda it: not it.run, default=None)
        for row, figures in rows.items():
            printed = dict(zip(table.columns, figures, strict=True))
            pairs = [
                Pair(printed[it], tuple(n for n in table.notes if n.concerns(dataset, row, it)))
                for it, _ in columns
            ]
            entry = Entry(paper.datasets[dataset], row, paper.methods[row].label, pairs)
            entries.append(_filled(entry, paper, place, columns, statistics) if place else entry)
    return Sheet(name, table.title, columns, entries, table.notes)


def _filled(
    entry: Entry, paper: Paper, place: Place, columns: Sequence[Column], statistics: Statistics
) -> Entry:
    names = paper.methods[entry.name].best_of or (entry.name,)
    rows = [place.rows[name] for name in names if name in place.rows]
    if not (results := [statistics.result(row) for row in rows if row.runs]):
        return replace(entry, not_run=rows[0].not_run if rows else ABSENT)
    result = max(results, key=lambda it: _percent(it, columns[0][1]) or 0)
    more = _doubts(columns)
    if len(results) < len(names):
        more.append(f"the best of {len(results)} of the paper's {len(names)} methods")
    match = compare(paper, entry.data, result.row.name, result).differing(more)
    return entry.beside(result, match, [_percent(result, metric) for _, metric in columns])


def _figure_sheet(study: Study, paper: Paper, name: str, statistics: Statistics) -> Sheet:
    figure, ours = paper.figures[name], study.figures.get(name)
    columns = _columns(list(figure.printed), figure.readings)
    pairs = [Pair(figure.printed[column]) for column, _ in columns]
    entry = Entry(
        paper.datasets[figure.dataset], figure.row, paper.methods[figure.row].label, pairs
    )
    rows = [it for it in ours.rows if it.name == figure.row] if ours else []
    if ours and ours.kind == figure.kind and rows:
        entry = replace(entry, not_run=rows[0].not_run)
        if (result := statistics.result(rows[0])).splits:
            read, grades = _READERS[figure.kind], len(ours.dataset.grades)
            analyses = load_analyses(study.layout, ours, result)
            splits = [read(values, grades) for values in scored_analyses(ours, result, analyses)]
            means = [np.mean([it.get(key, math.nan) for it in splits]) for _, key in columns]
            more = _doubts(columns)
            if ours.lesions != figure.lesions:
                more.append(f"{ours.lesions} lesions, not {figure.lesions} ones")
            match = compare(paper, entry.data, figure.row, result).differing(more)
            entry = entry.beside(result, match, [None if np.isnan(m) else float(m) for m in means])
    return Sheet(name, figure.title, columns, [entry])


def _degradation_scores(values: Values, grades: int) -> dict[str, float]:
    missed = 100 * degraded_qwk(values, grades)[0]
    return {"qwk_clean": missed[0], "qwk_all_missed": missed[-1]}


_READERS: dict[str, Callable[[Values, int], Mapping[str, float]]] = {
    "faithfulness": lambda values, _: faithfulness_scores(values),
    "degradation": _degradation_scores,
}


def _columns(printed: Sequence[str], readings: Mapping[str, Sequence[str]]) -> list[Column]:
    return [(column, metric) for column in printed for metric in readings.get(column, [column])]


def _doubts(columns: Sequence[Column]) -> list[str]:
    doubtful = any(column != metric for column, metric in columns)
    return ["the paper leaves open what a column measures"] * doubtful


def _percent(result: RowResult, metric: str) -> float | None:
    known = metric in result.first.predictions.test.scores.flat()
    mean = result.mean_and_sd(metric)[0] if known else None
    return None if mean is None else 100 * mean


def _figure_lines(ledger: Ledger) -> Iterator[dict[str, object]]:
    for sheet in ledger.sheets:
        for entry in sheet.entries:
            for (column, metric), pair in zip(sheet.columns, entry.pairs, strict=True):
                not_run = [f"Not run: {entry.not_run}."] * (not entry.result)
                yield {
                    "source": sheet.id,
                    "dataset": entry.data.name,
                    "model": entry.name,
                    "metric": column,
                    "printed": pair.printed,
                    "derived": any(note.derived for note in pair.notes),
                    "our_dataset": entry.result and entry.result.row.dataset.name,
                    "our_metric": metric,
                    "ours": pair.ours and round(pair.ours, 4),
                    "difference": pair.difference and round(pair.difference, 4),
                    "note": " ".join([*(note.text for note in pair.notes), *not_run]),
                    **_match_cells(entry.match),
                }


def _claim_lines(ledger: Ledger) -> Iterator[dict[str, object]]:
    for it in ledger.judgements.values():
        yield {
            "source": it.claim.table or it.claim.figure,
            "dataset": it.claim.dataset,
            "metric": it.claim.metric,
            "our_dataset": it.dataset and it.dataset.name,
            "claim": it.claim.text,
            "verdict": it.verdict,
            "note": it.reason,
            **_match_cells(it.match),
        }


def _match_cells(match: Match | None) -> dict[str, str]:
    return (
        {"comparability": match.level, "differences": "; ".join(match.differences)} if match else {}
    )
