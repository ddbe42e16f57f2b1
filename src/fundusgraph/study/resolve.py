"""Turn the settings and a study file into a `Study`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.catalogue import Catalogue
from fundusgraph.study.datasets import anchor_paths
from fundusgraph.study.documents import check, lookup, merge, read_yaml
from fundusgraph.study.generators import anchor_base
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Compute, FigureSpec, Row, Study, TableSpec
from fundusgraph.study.segmenters import anchor_weights
from fundusgraph.study.settings import Settings
from fundusgraph.study.specs import (
    DatasetSpec,
    FindingsSpec,
    ModelSpec,
    RunSpec,
    SplitSpec,
    Teacher,
)

DEFAULT_SPLITS = 5


def load_study(settings: Settings) -> Study:
    path = _study_file(settings.study, settings.config_dir, Path(), "The setting 'study'")
    document = _read_study(path, settings.config_dir, ())
    resolver = _Resolver(settings, document, path)
    hardware = {"device": settings.device, "precision": settings.precision}
    compute = {**document.get("compute", {}), **{k: v for k, v in hardware.items() if v}}
    study = Study(
        name=path.stem,
        title=document.get("title", path.stem),
        layout=Layout(settings.results / path.stem, settings.data_root),
        compute=Compute(**compute),
        tables={name: resolver.table(name, it) for name, it in _shown(document, "tables").items()},
        figures={
            name: resolver.figure(name, it) for name, it in _shown(document, "figures").items()
        },
        download=settings.download,
        settings=settings,
    )
    if not (study.rows or study.figures):
        raise ConfigError(f"{path} has no tables or figures, so nothing is to be run. Add a table.")
    for name in settings.rows:
        lookup({row.name: row for row in study.rows}, name, "row", "The setting 'rows'")
    return _without_idle_pictures(study) if settings.rows else study


def _without_idle_pictures(study: Study) -> Study:
    """A study that is narrowed to some rows fetches and generates nothing for a figure alone."""
    bare = {name: replace(it, pictured=()) for name, it in study.figures.items()}
    needed = replace(study, figures=bare).datasets
    figures = {
        name: replace(it, pictured=tuple(own for own in it.pictured if own.dataset.id in needed))
        for name, it in study.figures.items()
    }
    return replace(study, figures=figures)


def _study_file(name: str, config_dir: Path, beside: Path, place: str) -> Path:
    if name.lower().endswith((".yaml", ".yml")) or "/" in name:
        return beside / Path(name).expanduser()
    shipped = {path.stem: path for path in (config_dir / "studies").glob("*.yaml")}
    return lookup(shipped, name, "study", place)


def _read_study(path: Path, config_dir: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise ConfigError(f"{path} extends itself. Break the loop.")
    document = read_yaml(path)
    check(document, "study", path)
    for entry in document.get("datasets", {}).values():
        anchor_paths(entry, path.parent)
    for entry in document.get("segmenters", {}).values():
        anchor_weights(entry, path.parent)
    for entry in document.get("generators", {}).values():
        anchor_base(entry, path.parent)
    if "extends" not in document:
        return document
    parent = _study_file(document["extends"], config_dir, path.parent, str(path))
    inherited = _read_study(parent, config_dir, (*children, path.resolve()))
    # A study cannot take these out, so it may leave them unused.
    kinds = ("recipes", "segmenters", "generators")
    spare = [name for kind in kinds for name in inherited.get(kind, {})]
    return {**merge(inherited, document), "inherited": spare}


def _shown(document: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """A study drops a table or figure that it inherits by setting it to null."""
    return {name: entry for name, entry in document.get(kind, {}).items() if entry is not None}


class _Resolver:
    def __init__(self, settings: Settings, document: Mapping[str, Any], path: Path) -> None:
        self._catalogue = Catalogue(settings.config_dir, document, path)
        self._path, self._wanted_rows = path, settings.rows
        numbers = range(1, document.get("splits", DEFAULT_SPLITS) + 1)
        if outside := [number for number in settings.splits if number not in numbers]:
            raise ConfigError(
                f"The setting 'splits': {path} has splits 1 to {numbers[-1]}, and no split "
                f"{outside[0]}. Choose from those, or raise 'splits' in the study."
            )
        self._splits = sorted(set(settings.splits or numbers))

    def table(self, name: str, entry: Mapping[str, Any]) -> TableSpec:
        place = f"{self._path}, table '{name}'"
        check(entry, "resolved_table", place)
        shared = {key: value for key, value in entry.items() if key != "beside"}
        parts = [shared, *({**shared, "heading": "", **own} for own in entry.get("beside", ()))]
        known = {row: row for part in parts for row in part["rows"]}
        ticked = [row for rows in entry.get("marks", {}).values() for row in rows]
        for row in [*entry.get("labels", {}), *ticked]:
            lookup(known, row, "row", place)
        shared["proposed"] = next((row for row in ("paragraph", "mvgfdr") if row in known), None)
        parts = [{**part, "proposed": shared["proposed"]} for part in parts]
        first, *others = (self._section(name, part, place) for part in parts)
        return replace(first, beside=tuple(others))

    def _section(self, name: str, entry: Mapping[str, Any], place: str) -> TableSpec:
        return TableSpec(
            id=name,
            caption=entry.get("caption", name),
            dataset=self._catalogue.dataset(entry["dataset"], place),
            rows=tuple(self._row(row, entry["dataset"], place) for row in entry["rows"]),
            columns=tuple(entry["columns"]),
            marks={heading: tuple(rows) for heading, rows in entry.get("marks", {}).items()},
            labels=entry.get("labels", {}),
            heading=entry.get("heading", ""),
            proposed=entry["proposed"],
        )

    def figure(self, name: str, entry: Mapping[str, Any]) -> FigureSpec:
        place = f"{self._path}, figure '{name}'"
        check(entry, "resolved_figure", place)
        kind = entry["kind"]
        idle = {
            "lesions": kind != "faithfulness",
            "beside": kind != "views",
            "rows": kind == "views",
        }
        for key in filter(idle.get, entry):
            raise ConfigError(f"{place}: '{key}' has no effect on a {kind} figure. Take it out.")
        rows = entry.get("rows", ())
        pictured = [entry["dataset"], *entry.get("beside", ())] if kind == "views" else []
        for row in rows if kind != "tsne" else ():
            if not self._catalogue.model(row, place).get("segmenters"):
                raise ConfigError(
                    f"{place}: a {kind} figure looks into a lesion graph, and '{row}' has none. "
                    "Name a PARAGraph row."
                )
        return FigureSpec(
            id=name,
            kind=kind,
            caption=entry.get("caption", name),
            dataset=self._catalogue.dataset(entry["dataset"], place),
            rows=tuple(self._row(row, entry["dataset"], place) for row in rows),
            lesions=entry.get("lesions", "segmented"),
            pictured=tuple(
                Teacher(self._catalogue.dataset(it, place), self._catalogue.protocol(it))
                for it in pictured
            ),
        )

    def _row(self, name: str, dataset_name: str, place: str) -> Row:
        dataset = self._catalogue.dataset(dataset_name, place)
        protocol = self._catalogue.protocol(dataset_name)
        entry = self._catalogue.model(name, place)
        recipe = self._catalogue.recipe(dataset_name, entry)
        model = ModelSpec(entry["model"], entry.get("version", 1), entry.get("settings", {}))
        views = tuple(range(dataset.views))
        if len(views) < entry.get("min_views", 1):
            raise ConfigError(
                f"{place}: '{name}' needs {entry['min_views']} views of an eye, and "
                f"'{dataset_name}' has {len(views)}. Take the row out, or correct the dataset's "
                "'views'."
            )
        candidates = [(view,) for view in views] if entry.get("each_view") else [views]
        if len(candidates) > 1 and not (protocol.validation_fraction or protocol.validate_on):
            raise ConfigError(
                f"{place}: '{name}' picks its view on validation data, and '{dataset_name}' has "
                "none. Set its split.validation_fraction above 0, or take the row out."
            )
        findings = None
        if entry.get("segmenters"):
            findings = self._findings(dataset, entry["segmenters"], recipe.preparation.crop, place)
            if entry.get("lesion_masks"):
                findings = replace(findings, mask_size=recipe.preparation.size)
        wanted = not self._wanted_rows or name in self._wanted_rows
        runs = {
            number: tuple(
                RunSpec(model, recipe, SplitSpec(dataset, protocol, number), seen, findings)
                for seen in candidates
            )
            for number in (self._splits if wanted else ())
        }
        return Row(name, entry["label"], dataset, runs)

    def _findings(self, dataset: DatasetSpec, name: str, crop: bool, place: str) -> FindingsSpec:
        if not dataset.fundus:
            raise ConfigError(
                f"{place}: '{dataset.name}' holds no fundus photographs, so a model with "
                "segmenters cannot grade it. Take the row out."
            )
        segmenters = self._catalogue.segmenters(name, crop, place)
        if dataset.masks:
            landmarks = tuple(it for it in segmenters.networks if it.task != "lesions")
            segmenters = replace(segmenters, networks=landmarks)
        return FindingsSpec(dataset, segmenters, crop)
