"""One reader a dataset: a function from the publisher's folder to a manifest."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from fundusgraph.core.errors import ConfigError, DataError, listing, suggest
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.readers.deepdrid import read_deepdrid
from fundusgraph.data.readers.phantom import read_phantoms
from fundusgraph.study.specs import DatasetSpec

READERS: dict[str, Callable[[Path], Manifest]] = {
    "deepdrid": read_deepdrid,
    "phantom": read_phantoms,
}


def read_dataset(dataset: DatasetSpec, folder: Path) -> Manifest:
    """Read `folder`, and check that it holds what the config says that it does."""
    if dataset.reader not in READERS:
        raise ConfigError(
            f"Dataset '{dataset.name}': unknown reader '{dataset.reader}'. "
            f"{suggest(dataset.reader, READERS)}"
        )
    manifest = READERS[dataset.reader](folder)
    if not manifest.samples:
        raise DataError(f"{folder} lists no usable eye. Unpack {dataset.title} there afresh.")
    if repeated := [name for name, n in Counter(s.id for s in manifest.samples).items() if n > 1]:
        raise DataError(
            f"{folder} lists these eyes more than once, which could put one on both sides of a "
            f"split. Keep one entry of each:{listing(repeated)}"
        )
    views = len(manifest.samples[0].images)
    grades = max(sample.grade for sample in manifest.samples) + 1
    if views != dataset.views or grades > len(dataset.grades):
        raise ConfigError(
            f"{folder} has {views} views and {grades} grades, but dataset '{dataset.name}' "
            f"declares {dataset.views} and {len(dataset.grades)}. Correct its entry."
        )
    return manifest
