"""Turn the settings and a study file into a `Study`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.availability import Availability
from fundusgraph.study.catalogue import Catalogue
from fundusgraph.study.datasets import anchor_paths
from fundusgraph.study.documents import check, lookup, merge, read_yaml
from fundusgraph.study.generators import anchor_base
from fundusgraph.study.layout import Layout
from fundusgraph.study.model_code import ModelCode
from fundusgraph.study.outputs import OutputMaker, switch_scoring
from fundusgraph.study.plan import Compute, Study
from fundusgraph.study.ready import Shipment
from fundusgraph.study.recipe_layers import RecipeLayer
from fundusgraph.study.resources import Resources
from fundusgraph.study.results_folder import ResultsFolder
from fundusgraph.study.rows import RowMaker, anchor_predictions
from fundusgraph.study.segmenters import anchor_weights
from fundusgraph.study.settings import Settings

DEFAULT_SPLITS = 5


def load_study(settings: Settings, whole: bool = False) -> Study:
    """Resolve a study file into its tables, figures and runs. Nothing is written.

    Args:
        settings: Which study to load, where its files are, and which of its rows are wanted.
        whole: Keep the rows that the study would skip for lack of data or weights.

    Example:
        >>> study = load_study(Settings.load({"study": "demo", "rows": "mvgfdr", "splits": 1}))
        >>> [run.model.target for run in study.runs.values()]
        ['fundusgraph.models.mvgfdr:MVGFDR']
    """
    path = _study_file(settings.study, settings.config_dir, Path(), "The setting 'study'")
    document = _read_study(path, settings.config_dir, ())
    if settings.protocol:
        document["protocol"] = settings.protocol
    document["overrides"] = settings.recipe
    folder = ResultsFolder.of(path, document, settings)
    root = folder.root
    data_root = root / "data/stand-ins" if document.get("stand_ins") else settings.data_root
    layout = Layout(root, data_root)

    catalogue = Catalogue(settings.config_dir, document, path, layout)
    for name in settings.fetch:
        catalogue.dataset(name, "The setting 'fetch'")
    skips = document.get("skip_absent") and not whole
    availability = Availability(settings, layout) if skips else None
    on_request = () if settings.tables or settings.figures else document.get("on_request", ())
    for name in on_request:
        catalogue.model(name, f"{path}, 'on_request'")
    splits = _splits(settings, document, path)
    code = ModelCode(layout, settings.from_predictions)
    rows = RowMaker(catalogue, code, splits, settings.rows, availability, on_request)
    outputs = OutputMaker(catalogue, rows, availability, path)
    tables, figures = (_shown(document, kind, settings) for kind in ("tables", "figures"))
    tables, figures = switch_scoring(tables, figures, settings.scored_on)
    hardware = {"device": settings.device, "precision": settings.precision}
    compute = {**document.get("compute", {}), **{k: v for k, v in hardware.items() if v}}
    study = Study(
        name=path.stem,
        title=document.get("title", path.stem),
        layout=layout,
        compute=Compute(**compute),
        tables={name: outputs.table(name, entry) for name, entry in tables.items()},
        figures={name: outputs.figure(name, entry) for name, entry in figures.items()},
        download=settings.download,
        settings=settings,
        absences=availability.absences if availability else {},
        resources=Resources.load(settings.config_dir, document.get("resources", {})),
        folder=folder,
        code=code,
    )
    if entry := document.get("ship"):
        study = replace(study, shipment=_shipment(entry, study, catalogue, f"{path}, 'ship'"))
    for row in study.rows:
        lookup(study.resources.models, row.resources, "kind of resources", f"{path}, '{row.name}'")
    if not (study.rows or study.figures):
        raise ConfigError(f"{path} has no tables or figures, so nothing is to be run. Add a table.")
    for name in settings.rows:
        lookup({row.name: row for row in study.rows}, name, "row", "The setting 'rows'")
    return _without_idle_pictures(study) if settings.rows else study


def _shipment(
    entry: Mapping[str, str], study: Study, catalogue: Catalogue, place: str
) -> Shipment | None:
    """Resolve the study's `ship` entry. A narrowed or overridden study ships nothing."""
    settings = study.settings
    if settings and (settings.selection or settings.recipe):
        return None
    if settings and settings.scored_on == "validation":  # The card needs the external tests.
        return None
    rows = {(row.name, row.dataset.name): row for row in study.rows if row.runs}
    row = rows.get((entry["grader"], entry["dataset"]))
    if row is None or (run := row.runs[min(row.runs)][0]).kind != "trained" or run.findings:
        raise ConfigError(
            f"{place}: no table trains '{entry['grader']}' on '{entry['dataset']}', as one model "
            "without segmenters. Add such a row."
        )
    tests = tuple(
        other for other in study.runs.values() if other.model_of and other.model_of.id == run.id
    )
    segmenters = catalogue.segmenters(entry["segmenters"], run.recipe.preparation.crop, place)
    return Shipment(run, tests, segmenters, {key: entry[key] for key in ("licence", "limits")})


def _splits(settings: Settings, document: Mapping[str, Any], path: Path) -> list[int]:
    """Return the numbers of the splits to run."""
    numbers = range(1, document.get("splits", DEFAULT_SPLITS) + 1)
    if outside := [number for number in settings.splits if number not in numbers]:
        raise ConfigError(
            f"The setting 'splits': {path} has splits 1 to {numbers[-1]}, and no split "
            f"{outside[0]}. Choose from those, or raise 'splits' in the study."
        )
    return sorted(set(settings.splits or numbers))


def _without_idle_pictures(study: Study) -> Study:
    """Drop from the figures the datasets that no wanted row needs, so that none is fetched."""
    bare = {name: replace(figure, pictured=()) for name, figure in study.figures.items()}
    needed = replace(study, figures=bare).datasets
    figures = {
        name: replace(
            figure, pictured=tuple(use for use in figure.pictured if use.dataset.id in needed)
        )
        for name, figure in study.figures.items()
    }
    return replace(study, figures=figures)


def _study_file(name: str, config_dir: Path, beside: Path, place: str) -> Path:
    """Return the path that a shipped study's name, or a relative path, stands for."""
    if name.lower().endswith((".yaml", ".yml")) or "/" in name:
        return beside / Path(name).expanduser()
    shipped = {path.stem: path for path in (config_dir / "studies").glob("*.yaml")}
    return lookup(shipped, name, "study", place)


def _read_study(path: Path, config_dir: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    """Read a study file, merged with those that it extends.

    The result has further keys. `layers` has each named recipe's layers, one for each file that
    sets it. `inherited` lists the parents' entries, which the study may leave unused. `left_out`
    lists the parents' tables and figures that are made only if a setting names them.
    """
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
    for entry in document.get("models", {}).values():
        anchor_predictions(entry, path.parent)
    layers = {
        name: [RecipeLayer(f"recipes.{name} in {path.name}", settings)]
        for name, settings in document.get("recipes", {}).items()
    }
    if "extends" not in document:
        return {**document, "layers": layers}
    parent = _study_file(document["extends"], config_dir, path.parent, str(path))
    inherited = _read_study(parent, config_dir, (*children, path.resolve()))
    kinds = ("recipes", "segmenters", "generators")
    spare = [name for kind in kinds for name in inherited.get(kind, {})]
    inherited.pop("on_request", None)
    merged = merge(inherited, document)
    for name, layer in layers.items():
        merged["layers"][name] = [*merged["layers"].get(name, ()), *layer]
    for kind in ("tables", "figures"):  # A study that names them all also gives their order.
        if merged.get(kind, {}).keys() == document.get(kind, {}).keys():
            merged[kind] = {name: merged[kind][name] for name in document.get(kind, {})}
    left_out = _left_out(inherited, document)
    if left_out and "title" not in document:  # The parent's title is that of other tables.
        merged.pop("title", None)
    return {**merged, "inherited": spare, "left_out": left_out}


def _left_out(parent: Mapping[str, Any], document: Mapping[str, Any]) -> set[tuple[str, str]]:
    """The inherited tables and figures that `only_own` leaves out, each as its kind and name.

    A file that only inherits `only_own`, and adds no table or figure, makes what its parent makes.
    """
    theirs, own = (
        {(kind, name) for kind in ("tables", "figures") for name in study.get(kind, {})}
        for study in (parent, document)
    )
    if not document.get("only_own", parent.get("only_own")):
        return set()
    if "only_own" in document or own - theirs:
        return theirs - own
    return parent.get("left_out", set()) - own


def _shown(document: Mapping[str, Any], kind: str, settings: Settings) -> dict[str, Any]:
    """Return the entries of the wanted tables or figures. An entry that is null is dropped."""
    entries = {name: entry for name, entry in document.get(kind, {}).items() if entry is not None}
    if not (settings.tables or settings.figures):
        left_out = document.get("left_out", ())
        return {name: entry for name, entry in entries.items() if (kind, name) not in left_out}
    names = settings.tables if kind == "tables" else settings.figures
    return {name: lookup(entries, name, kind[:-1], f"The setting '{kind}'") for name in names}
