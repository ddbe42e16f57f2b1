"""The ledger: the papers' published scores beside ours, and the verdicts on their claims."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fundusgraph.metrics.analyses import Values, degraded_qwk, faithfulness_scores
from fundusgraph.reporting.comparability import (
    NOT_IN_STUDY,
    Comparability,
    DatasetRows,
    assess_comparability,
    match_datasets,
)
from fundusgraph.reporting.results import RowResult, load_analyses, scored_analyses
from fundusgraph.reporting.significance import Statistics
from fundusgraph.reporting.verdicts import ClaimResult, judge_claim
from fundusgraph.study.plan import Study
from fundusgraph.study.published import Note, Paper, PublishedDataset, load_paper, published_files

# A printed column, and the metric of ours that is set against it.
Column = tuple[str, str]


@dataclass(frozen=True)
class LedgerCell:
    """A published score beside ours, in the paper's units. Synthetic ones get no `difference`."""

    printed: float | None
    notes: tuple[Note, ...] = ()
    ours: float | None = None
    difference: float | None = None


@dataclass(frozen=True)
class LedgerRow:
    """A method's row in a paper's table. Without a `result` of ours, `not_run` says why."""

    data: PublishedDataset
    name: str
    label: str
    cells: Sequence[LedgerCell]
    result: RowResult | None = None
    comparability: Comparability | None = None
    not_run: str = NOT_IN_STUDY

    def with_result(
        self, result: RowResult, comparability: Comparability, ours: Sequence[float | None]
    ) -> "LedgerRow":
        """A copy with our scores filled in, one for each cell."""
        cells = []
        for cell, value in zip(self.cells, ours, strict=True):
            if value is not None and cell.printed is not None and not result.row.dataset.synthetic:
                cell = replace(cell, difference=value - cell.printed)
            cells.append(replace(cell, ours=value))
        return replace(self, cells=cells, result=result, comparability=comparability, not_run="")


@dataclass(frozen=True)
class LedgerTable:
    """The scores that one of a paper's tables or figures prints, beside ours."""

    id: str
    title: str
    columns: Sequence[Column]
    entries: Sequence[LedgerRow]
    notes: Sequence[Note] = ()

    @property
    def decimals(self) -> int:
        """The decimals to print: three for fractions, and two for scores times 100."""
        printed = (cell.printed or 0 for entry in self.entries for cell in entry.cells)
        return 3 if max(printed, default=0) < 1 else 2


@dataclass(frozen=True)
class Ledger:
    """One paper's tables and claims, with our results."""

    paper: Paper
    tables: Sequence[LedgerTable]
    claims: Mapping[str, ClaimResult]


def make_ledgers(study: Study, statistics: Statistics) -> list[Ledger]:
    """Build a ledger for each paper that shares a table's or a figure's id with the study.

    The papers print test scores, so a table of validation scores answers for none of theirs.
    """
    tested = {name: table for name, table in study.tables.items() if table.scored_on == "test"}
    study = replace(study, tables=tested)
    papers = map(load_paper, published_files(study.settings.config_dir if study.settings else None))
    return [
        Ledger(
            paper,
            [
                *(_from_table(study, paper, name, statistics) for name in paper.tables),
                *(_from_figure(study, paper, name, statistics) for name in paper.figures),
            ],
            {
                name: judge_claim(claim, paper, study, statistics)
                for name, claim in paper.claims.items()
            },
        )
        for paper in papers
        if paper.tables.keys() & study.tables.keys() or paper.figures.keys() & study.figures.keys()
    ]


def ledger_frame(ledgers: Sequence[Ledger]) -> pd.DataFrame:
    """A row for each published score and then for each claim, as in ledger.csv."""
    columns = (
        *("paper", "source", "dataset", "model", "metric", "printed", "derived", "our_dataset"),
        *("our_metric", "ours", "difference", "claim", "verdict", "comparability", "differences"),
        "note",
    )
    records = [
        {"paper": ledger.paper.name, **record}
        for ledger in ledgers
        for record in (*_score_records(ledger), *_claim_records(ledger))
    ]
    # As objects, the published scores stay as they were typed: 80 does not become 80.0.
    frame = pd.DataFrame(records, columns=columns, dtype=object)
    return frame.astype({"ours": float, "difference": float})


def _from_table(study: Study, paper: Paper, name: str, statistics: Statistics) -> LedgerTable:
    table, found = paper.tables[name], match_datasets(study, paper, name)
    columns = _columns(table.columns, table.readings)
    entries = []
    for dataset, rows in table.printed.items():
        ours = min(found[dataset], key=lambda candidate: not candidate.run, default=None)
        for row, scores in rows.items():
            printed, cells = dict(zip(table.columns, scores, strict=True)), []
            for column, _ in columns:
                notes = tuple(note for note in table.notes if note.concerns(dataset, row, column))
                cells.append(LedgerCell(printed[column], notes))
            entry = LedgerRow(paper.datasets[dataset], row, paper.methods[row].label, cells)
            entries.append(_with_ours(entry, paper, ours, columns, statistics) if ours else entry)
    return LedgerTable(name, table.title, columns, entries, table.notes)


def _with_ours(
    entry: LedgerRow, paper: Paper, ours: DatasetRows, columns: list[Column], statistics: Statistics
) -> LedgerRow:
    """Fill in a published row from our row of the same name, or from the best of its `best_of`."""
    names = paper.methods[entry.name].best_of or (entry.name,)
    rows = [ours.rows[name] for name in names if name in ours.rows]
    if not (results := [statistics.result(row) for row in rows if row.runs]):
        return replace(entry, not_run=rows[0].not_run if rows else NOT_IN_STUDY)
    result = max(results, key=lambda candidate: _percent(candidate, columns[0][1]) or 0)
    more = _ambiguity(columns)
    if len(results) < len(names):
        more.append(f"the best of {len(results)} of the paper's {len(names)} methods")
    comparability = assess_comparability(paper, entry.data, result.row.name, result)
    scores = [_percent(result, metric) for _, metric in columns]
    return entry.with_result(result, comparability.with_differences(more), scores)


def _from_figure(study: Study, paper: Paper, name: str, statistics: Statistics) -> LedgerTable:
    figure, ours = paper.figures[name], study.figures.get(name)
    columns = _columns(list(figure.printed), figure.readings)
    cells = [LedgerCell(figure.printed[column]) for column, _ in columns]
    entry = LedgerRow(
        paper.datasets[figure.dataset], figure.row, paper.methods[figure.row].label, cells
    )
    rows = [row for row in ours.rows if row.name == figure.row] if ours else []
    if ours and ours.kind == figure.kind and rows:
        entry = replace(entry, not_run=rows[0].not_run)
        if (result := statistics.result(rows[0])).splits:
            read, grades = _ANALYSIS_SCORES[figure.kind], len(ours.dataset.grades)
            analyses = load_analyses(study.layout, ours, result)
            splits = [read(values, grades) for values in scored_analyses(ours, result, analyses)]
            means = [np.mean([split.get(key, math.nan) for split in splits]) for _, key in columns]
            more = _ambiguity(columns)
            if ours.lesions != figure.lesions:
                more.append(f"{ours.lesions} lesions, not {figure.lesions} ones")
            comparability = assess_comparability(paper, entry.data, figure.row, result)
            known = [None if np.isnan(mean) else float(mean) for mean in means]
            entry = entry.with_result(result, comparability.with_differences(more), known)
    return LedgerTable(name, figure.title, columns, [entry])


def _degradation_scores(values: Values, grades: int) -> dict[str, float]:
    """The QWK times 100 with no lesion missed, and with all of them missed."""
    missed = 100 * degraded_qwk(values, grades)[0]
    return {"qwk_clean": missed[0], "qwk_all_missed": missed[-1]}


_ANALYSIS_SCORES: dict[str, Callable[[Values, int], Mapping[str, float]]] = {
    "faithfulness": lambda values, _: faithfulness_scores(values),
    "degradation": _degradation_scores,
}


def _columns(printed: Sequence[str], readings: Mapping[str, Sequence[str]]) -> list[Column]:
    """Pair each printed column with our metric, or with each metric that it may mean."""
    return [(column, metric) for column in printed for metric in readings.get(column, [column])]


def _ambiguity(columns: Sequence[Column]) -> list[str]:
    """The difference to name if a printed column can mean several metrics."""
    doubtful = any(column != metric for column, metric in columns)
    return ["the paper leaves open what a column measures"] * doubtful


def _percent(result: RowResult, metric: str) -> float | None:
    """A row's mean score times 100. None if it is undefined, or not one of the papers' metrics."""
    known = metric in result.first.predictions.test.scores.flat()
    mean = result.mean_and_sd(metric)[0] if known else None
    return None if mean is None else 100 * mean


def _score_records(ledger: Ledger) -> Iterator[dict[str, object]]:
    for table in ledger.tables:
        for entry in table.entries:
            for (column, metric), cell in zip(table.columns, entry.cells, strict=True):
                not_run = [f"Not run: {entry.not_run}."] * (not entry.result)
                yield {
                    "source": table.id,
                    "dataset": entry.data.name,
                    "model": entry.name,
                    "metric": column,
                    "printed": cell.printed,
                    "derived": any(note.derived for note in cell.notes),
                    "our_dataset": entry.result and entry.result.row.dataset.name,
                    "our_metric": metric,
                    "ours": cell.ours and round(cell.ours, 4),
                    "difference": cell.difference and round(cell.difference, 4),
                    "note": " ".join([*(note.text for note in cell.notes), *not_run]),
                    **_comparability_fields(entry.comparability),
                }


def _claim_records(ledger: Ledger) -> Iterator[dict[str, object]]:
    for result in ledger.claims.values():
        yield {
            "source": result.claim.table or result.claim.figure,
            "dataset": result.claim.dataset,
            "metric": result.claim.metric,
            "our_dataset": result.dataset and result.dataset.name,
            "claim": result.claim.text,
            "verdict": result.verdict,
            "note": result.reason,
            **_comparability_fields(result.comparability),
        }


def _comparability_fields(comparability: Comparability | None) -> dict[str, str]:
    if not comparability:
        return {}
    differences = "; ".join(comparability.differences)
    return {"comparability": comparability.level, "differences": differences}
