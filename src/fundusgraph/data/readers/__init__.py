"""Reading a dataset's folder into a manifest, and recognising which dataset a folder holds.

A reader opens no photograph. It lists where each should be, and `data.check` looks at the files.
"""

import inspect
from collections import Counter, defaultdict
from functools import cache
from importlib import import_module
from itertools import chain
from pathlib import Path
from pkgutil import iter_modules

from fundusgraph.core.errors import ConfigError, DataError, listing, suggest
from fundusgraph.core.search import levels
from fundusgraph.data import datasets
from fundusgraph.data.labels import read_labels
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.readers.base import DatasetFormat
from fundusgraph.study.dataset_specs import DatasetSpec


@cache
def dataset_formats() -> dict[str, DatasetFormat]:
    """Return the format of each module in `data.datasets`, and of the phantoms, by reader name."""
    packages = {module.name: datasets.__name__ for module in iter_modules(datasets.__path__)}
    packages["phantom"] = __name__
    return {name: import_module(f"{packages[name]}.{name}").FORMAT for name in sorted(packages)}


def recognise(folder: Path) -> list[str]:
    """Return the reader names of the datasets that lie under `folder`."""
    names = defaultdict(list)
    for entry in chain.from_iterable(levels(folder)):
        names[entry.name.lower()].append(entry.path)
    return [reader for reader, layout in dataset_formats().items() if layout.recognise({**names})]


def read_dataset(dataset: DatasetSpec, folder: Path) -> Manifest:
    """Read a dataset into a manifest, and check that it matches its entry in the config.

    For a user's table, `dataset.views` of 0 accepts any number of views.
    """
    if dataset.table:
        manifest = read_labels(dataset.table, dataset.grades)
    elif dataset.reader in dataset_formats():
        reader = dataset_formats()[dataset.reader].read
        for option in dataset.options:
            if option not in (known := list(inspect.signature(reader).parameters)[1:]):
                raise ConfigError(
                    f"Dataset '{dataset.name}': unknown option '{option}'. {suggest(option, known)}"
                )
        manifest = reader(folder, **dataset.options)
    else:
        raise ConfigError(
            f"Dataset '{dataset.name}': unknown reader '{dataset.reader}'. "
            f"{suggest(dataset.reader, dataset_formats())}"
        )
    if not (manifest.samples or manifest.annotations or manifest.problems):
        raise DataError(f"{folder} lists no usable eye. Unpack {dataset.title} there afresh.")
    if repeated := [name for name, n in Counter(s.id for s in manifest.samples).items() if n > 1]:
        raise DataError(
            f"{folder} lists these eyes more than once, which could put one on both sides of a "
            f"split. Keep one entry of each:{listing(repeated)}"
        )
    if manifest.samples:
        _require_shape(dataset, manifest)
    return manifest


def _require_shape(dataset: DatasetSpec, manifest: Manifest) -> None:
    """Raise a `ConfigError` if the data has other views, or more grades, than its entry says."""
    views = len(manifest.samples[0].images)
    grades = max(sample.grade for sample in manifest.samples) + 1
    if dataset.table and dataset.views not in (0, views):
        raise ConfigError(
            f"{dataset.table.labels} has up to {views} views of an eye, and dataset "
            f"'{dataset.name}' has 'views: {dataset.views}'. Set 'views: {views}' there, or "
            f"correct the table. It was read like this:{listing(manifest.notes)}"
        )
    if dataset.views not in (0, views) or grades > len(dataset.grades):
        raise ConfigError(
            f"{manifest.root} has {views} views and {grades} grades, but dataset '{dataset.name}' "
            f"declares {dataset.views} and {len(dataset.grades)}. Correct its entry."
        )
