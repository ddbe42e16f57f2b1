"""Resolving the path that is given to `fundusgraph check` into datasets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.search import entries
from fundusgraph.data.readers import recognise
from fundusgraph.study.catalogue import Catalogue
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.datasets import dataset_spec, with_defaults
from fundusgraph.study.documents import lookup
from fundusgraph.study.preflight import absent_data
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from fundusgraph.study.sources import archives_in
from fundusgraph.study.split_protocol import SplitProtocol


@dataclass(frozen=True)
class Target:
    """A dataset to check, with its split protocol and its folder."""

    dataset: DatasetSpec
    protocol: SplitProtocol
    folder: Path


def targets(
    path: Path, settings: Settings, name: str | None = None, table: Mapping[str, Any] | None = None
) -> list[Target]:
    """Return the datasets that `path` names: a study's, a public one, or a label table.

    `name` chooses a dataset, and `table` has the command's options for a label table.
    """
    if not path.exists():
        raise DataError(f"{path} does not exist. Name a dataset's folder, or a label table.")
    if path.suffix.lower() in (".yaml", ".yml"):
        _refuse_settings(path, table)
        return _of_study(replace(settings, study=str(path)), name)
    if path.is_dir():
        found = [name] if name else recognise(path)
        if len(found) > 1:
            raise DataError(
                f"{path} holds several datasets ({', '.join(found)}). Name the folder of one."
            )
        if found:
            _refuse_settings(path, table)
            catalogue = Catalogue(settings.config_dir, {}, path)
            dataset = catalogue.dataset(found[0], "--dataset")
            if dataset.generated:
                raise DataError(
                    f"'{dataset.name}' is generated. Name a label table, or its source."
                )
            return [Target(dataset, catalogue.protocol(found[0]), path)]
        path = _only_table(path)
    entry = with_defaults({**(table or {}), "labels": str(path), "title": path.name, "views": 0})
    dataset = dataset_spec("own", entry, "The options")
    return [Target(dataset, SplitProtocol(()), path.parent)]


def _refuse_settings(path: Path, table: Mapping[str, Any] | None) -> None:
    """Raise a `DataError` if options for a label table were given with another kind of path."""
    if table:
        raise DataError(
            f"{path} is no label table, so the option for '{next(iter(table))}' does not apply. "
            "Leave it out, or name the table itself."
        )


def _of_study(settings: Settings, name: str | None) -> list[Target]:
    """Return all of a study's datasets of photographs, or the one called `name`."""
    study = load_study(settings)
    datasets = list(study.photographed.values())
    if name:
        datasets = [lookup({spec.name: spec for spec in datasets}, name, "dataset", "--dataset")]
    found = [Target(spec, study.protocol(spec), study.layout.source(spec)) for spec in datasets]
    absent = (absent_data(target.dataset, target.folder, download=False) for target in found)
    if faults := list(chain(*absent)):
        raise DataError(f"{settings.study} cannot be checked:{listing(faults)}")
    return found


def _only_table(folder: Path) -> Path:
    """Return the one label table in a folder."""
    tables = [e.path for e in entries(folder) if e.name.lower().endswith((".csv", ".tsv", ".xlsx"))]
    if len(tables) == 1:
        return Path(tables[0])
    if tables:
        raise DataError(f"{folder} holds several tables. Name the one to check:{listing(tables)}")
    cure = (
        "Unpack its archives, as the workflow does" if archives_in(folder) else "Name a label table"
    )
    raise DataError(
        f"{folder} holds neither a label table nor a dataset that we know. {cure}, or say which "
        "dataset it is with --dataset."
    )
