"""Resolves a study's entries for tables and figures into their specs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.availability import Availability
from fundusgraph.study.catalogue import Catalogue
from fundusgraph.study.dataset_specs import DatasetSpec, DatasetUse
from fundusgraph.study.documents import check, lookup
from fundusgraph.study.plan import (
    LESION_FIGURES,
    PREDICTION_FIGURES,
    SIZE_COLUMNS,
    FigureSpec,
    Row,
    Sweep,
    TableSpec,
)
from fundusgraph.study.rows import RowMaker, external_name

_PROPOSED = ("paragraph", "mvgfdr")
# The kinds of figure that each of these keys is for.
_ONLY_FOR = {
    "lesions": ("faithfulness",),
    "beside": ("views",),
    "columns": ("bands",),
    "sweeps": ("tsne",),
    "scored_on": PREDICTION_FIGURES,
}
_RADAR = (
    *("accuracy", "precision_weighted", "specificity_weighted", "kappa", "f1_weighted"),
    *("auc_macro", "qwk"),
)

# A study file's tables or figures, by id.
Entries = dict[str, Any]


def switch_scoring(tables: Entries, figures: Entries, part: str | None) -> tuple[Entries, Entries]:
    """Apply the setting `scored_on` to every table and figure, whatever their entries say.

    Under "validation", a figure that can only be made from the test eyes is left out.
    """
    if not part:
        return tables, figures
    switched = {}
    for name, entry in figures.items():
        if entry.get("kind") in PREDICTION_FIGURES:
            switched[name] = {**entry, "scored_on": part}
        elif part == "test" or entry.get("kind") == "views":
            switched[name] = entry
    return {name: {**entry, "scored_on": part} for name, entry in tables.items()}, switched


class OutputMaker:
    """Builds the specs of the tables and figures in the study file at `path`."""

    def __init__(
        self, catalogue: Catalogue, rows: RowMaker, availability: Availability | None, path: Path
    ) -> None:
        self._catalogue, self._rows = catalogue, rows
        self._availability, self._path = availability, path

    def table(self, name: str, entry: Mapping[str, Any]) -> TableSpec:
        """Resolve a table's entry, with the sections in its `beside`."""
        place = f"{self._path}, table '{name}'"
        check(entry, "resolved_table", place)
        shared = {key: value for key, value in entry.items() if key != "beside"}
        parts = [
            shared,
            *(
                {**shared, "heading": "", "trained_on": None, **section}
                for section in entry.get("beside", ())
            ),
        ]
        known = {
            external_name(row, part["trained_on"]) if part.get("trained_on") else row: row
            for part in parts
            for row in part["rows"]
        }
        proposed = entry.get("proposed", next((row for row in _PROPOSED if row in known), None))
        if entry.get("significance") and not proposed:
            raise ConfigError(
                f"{place}: 'significance' marks the rows that differ from one row, and none is "
                f"named. Add, for example, 'proposed: {[*known][-1]}'."
            )
        ticked = [row for rows in entry.get("marks", {}).values() for row in rows]
        for row in [*entry.get("labels", {}), *ticked, *filter(None, [proposed])]:
            lookup(known, row, "row", place)
        first, *others = (self._section(name, part, proposed, place) for part in parts)
        return replace(first, beside=tuple(others))

    def figure(self, name: str, entry: Mapping[str, Any]) -> FigureSpec:
        """Resolve a figure's entry."""
        place = f"{self._path}, figure '{name}'"
        check(entry, "resolved_figure", place)
        kind, rows = entry["kind"], entry.get("rows", ())
        for key in entry:
            if kind not in _ONLY_FOR.get(key, [kind]) or (key, kind) == ("rows", "views"):
                raise ConfigError(
                    f"{place}: '{key}' has no effect on a {kind} figure. Take it out."
                )
        if sizes := [column for column in entry.get("columns", ()) if column in SIZE_COLUMNS]:
            raise ConfigError(f"{place}: '{sizes[0]}' is a column for tables. Take it out.")
        for row in rows:
            _require_fit(kind, row, self._catalogue.model(row, place), place)
        dataset = self._catalogue.dataset(entry["dataset"], place)
        figure = FigureSpec(
            id=name,
            kind=kind,
            caption=entry.get("caption", name),
            dataset=dataset,
            rows=tuple(_scored(self._rows.row(row, dataset.name, place), entry) for row in rows),
            lesions=entry.get("lesions", "segmented"),
            columns=_columns(entry.get("columns", _RADAR * (kind == "bands")), dataset, place),
            sweeps=tuple(
                self._sweep(sweep, rows[-1], dataset.name, place)
                for sweep in entry.get("sweeps", ())
            ),
        )
        if kind in ("views", "bands"):
            return self._pictured(figure, [dataset.name, *entry.get("beside", ())], place)
        return figure

    def _section(
        self, name: str, entry: Mapping[str, Any], proposed: str | None, place: str
    ) -> TableSpec:
        """Resolve the part of a table that is on one dataset."""
        dataset = self._catalogue.dataset(entry["dataset"], place)
        source = entry.get("trained_on")
        rows = (
            self._rows.external(row, source, dataset.name, place)
            if source
            else self._rows.row(row, dataset.name, place)
            for row in entry["rows"]
        )
        return TableSpec(
            id=name,
            caption=entry.get("caption", name),
            dataset=dataset,
            rows=tuple(_scored(row, entry) for row in rows),
            columns=_columns(entry["columns"], dataset, place),
            marks={heading: tuple(rows) for heading, rows in entry.get("marks", {}).items()},
            labels=entry.get("labels", {}),
            heading=entry.get("heading", ""),
            proposed=proposed,
            intervals=entry.get("intervals", False),
            significance=entry.get("significance", False),
        )

    def _sweep(self, entry: Mapping[str, Any], row: str, dataset: str, place: str) -> Sweep:
        grid = {setting: tuple(sorted(values)) for setting, values in entry["grid"].items()}
        points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
        rows = (
            self._rows.variant(row, dataset, point, entry.get("splits"), place) for point in points
        )
        return Sweep(grid, entry["metric"], entry.get("plot", "heat_map"), tuple(rows))

    def _pictured(self, figure: FigureSpec, names: Iterable[str], place: str) -> FigureSpec:
        """Add to the figure those of the named datasets that are available."""
        pictured, reason = [], ""
        for name in names:
            dataset = self._catalogue.dataset(name, place)
            if self._availability and (lack := self._availability.of_dataset(dataset)):
                reason = reason or lack
            else:
                pictured.append(DatasetUse(dataset, self._catalogue.protocol(name)))
        return replace(figure, pictured=tuple(pictured), not_pictured=reason or figure.not_pictured)


def _scored(row: Row, entry: Mapping[str, Any]) -> Row:
    """The row, scored on the eyes that the entry names. It is not run if it has no such eyes."""
    if entry.get("scored_on", "test") == "test":
        return row
    runs = [candidates[0] for candidates in row.runs.values()]
    if row.source:
        lack = "its validation eyes are those of the dataset that it is trained on"
    elif any(run.imported or not run.split.protocol.validated for run in runs):
        lack = "it has no validation eyes"
    else:
        return replace(row, scored_on="validation")
    return replace(row, scored_on="validation", runs={}, not_run=lack, source=None)


def _columns(names: Iterable[str], dataset: DatasetSpec, place: str) -> tuple[str, ...]:
    """Return the columns, after checking that the dataset has the grades and views they name."""
    for name in names:
        grade = name.rpartition("_")[2]
        if grade.isdecimal() and int(grade) >= len(dataset.grades):
            raise ConfigError(
                f"{place}: '{dataset.name}' has the grades 0 to {len(dataset.grades) - 1}, so "
                f"'{name}' cannot be scored. Take the column out."
            )
        if "_views" in name and int(grade.removeprefix("views")) > dataset.views:
            raise ConfigError(
                f"{place}: '{dataset.name}' has {dataset.views} views of an eye, so '{name}' "
                "cannot be scored. Take the column out."
            )
    return tuple(names)


def _require_fit(kind: str, row: str, entry: Mapping[str, Any], place: str) -> None:
    """Raise unless this kind of figure can be drawn for the row's model."""
    if kind in LESION_FIGURES and not entry.get("segmenters"):
        raise ConfigError(
            f"{place}: a {kind} figure looks into a lesion graph, and '{row}' has none. "
            "Name a PARAGraph row."
        )
    if kind == "high_nodes" and (
        "model" not in entry or "predictions" in entry or entry.get("min_views", 1) < 2
    ):
        raise ConfigError(
            f"{place}: a {kind} figure looks into graphs of several views, and '{row}' has none. "
            "Name an MVGFDR row."
        )
