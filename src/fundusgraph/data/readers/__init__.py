"""One reader a dataset: a function from the publisher's folder to a manifest.

A reader opens no photograph. It lists where each should be, and `data.check` looks.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from fundusgraph.core.errors import ConfigError, DataError, listing, suggest
from fundusgraph.data.labels import read_labels
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.readers.aptos import read_aptos
from fundusgraph.data.readers.chexpert import read_chexpert
from fundusgraph.data.readers.ddr import read_ddr
from fundusgraph.data.readers.deepdrid import read_deepdrid
from fundusgraph.data.readers.drtid import read_drtid
from fundusgraph.data.readers.fgadr import read_fgadr
from fundusgraph.data.readers.idrid import read_idrid
from fundusgraph.data.readers.messidor2 import read_messidor2
from fundusgraph.data.readers.mfiddr import read_mfiddr
from fundusgraph.data.readers.phantom import read_phantoms
from fundusgraph.study.specs import DatasetSpec

READERS: dict[str, Callable[..., Manifest]] = {
    "aptos": read_aptos,
    "chexpert": read_chexpert,
    "ddr": read_ddr,
    "deepdrid": read_deepdrid,
    "drtid": read_drtid,
    "fgadr": read_fgadr,
    "idrid": read_idrid,
    "messidor2": read_messidor2,
    "mfiddr": read_mfiddr,
    "phantom": read_phantoms,
}


def read_dataset(dataset: DatasetSpec, folder: Path) -> Manifest:
    """Read `folder`, and check that it holds what the config says that it does.

    For a user's table, `dataset.views` of 0 stands for however many it has.
    """
    if dataset.table:
        manifest = read_labels(dataset.table, dataset.grades)
    elif dataset.reader in READERS:
        reader = READERS[dataset.reader]
        for option in dataset.options:
            if option not in (known := list(inspect.signature(reader).parameters)[1:]):
                raise ConfigError(
                    f"Dataset '{dataset.name}': unknown option '{option}'. {suggest(option, known)}"
                )
        manifest = reader(folder, **dataset.options)
    else:
        raise ConfigError(
            f"Dataset '{dataset.name}': unknown reader '{dataset.reader}'. "
            f"{suggest(dataset.reader, READERS)}"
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
