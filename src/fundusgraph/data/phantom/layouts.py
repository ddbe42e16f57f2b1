"""Stand-ins: phantoms in a publisher's layout, on which a study can be rehearsed."""

import os
from collections.abc import Iterable
from pathlib import Path

from fundusgraph.core.errors import ConfigError, DataError, FormatError, listing
from fundusgraph.core.files import atomic_folder, write_text
from fundusgraph.core.formats import PHANTOMS
from fundusgraph.core.progress import say
from fundusgraph.data.phantom.mock import SIZE, draw_cohort
from fundusgraph.data.readers import dataset_formats
from fundusgraph.data.readers.base import MockLayout
from fundusgraph.study.dataset_specs import DatasetSpec

NOTICE = "SYNTHETIC.txt"


def write_stand_ins(root: Path, datasets: Iterable[DatasetSpec], threads: int = 1) -> None:
    """Write `root/<folder>` for each dataset that a publisher ships, unless it is there.

    Datasets that are drawn, generated or listed in a user's table are passed over. If any folder
    holds something else than its stand-in, nothing at all is written.
    """
    shipped = [spec for spec in datasets if not (spec.phantom or spec.table or spec.generated)]
    due = {_place(root, dataset): dataset for dataset in shipped}
    taken = [path for path in due if os.path.lexists(path)]
    if foreign := [str(path) for path in taken if not _is_stand_in(path, due[path].reader)]:
        raise DataError(
            "These exist and are not stand-ins, so they may hold real data. Nothing was written. "
            f"Choose an empty folder for the stand-ins:{listing(foreign)}"
        )
    for path, dataset in due.items():
        if path not in taken:
            _write(path, dataset, threads)


def mock_layouts() -> dict[str, MockLayout]:
    """Return the mock layout of each dataset that has one, by reader name."""
    return {name: dataset.mock for name, dataset in dataset_formats().items() if dataset.mock}


def _place(root: Path, dataset: DatasetSpec) -> Path:
    """Return the folder of a dataset's stand-in, and refuse a dataset that cannot have one."""
    if dataset.reader not in mock_layouts():
        raise ConfigError(
            f"Dataset '{dataset.name}': the reader '{dataset.reader}' has no stand-in. Leave the "
            f"dataset out. These have one: {', '.join(mock_layouts())}."
        )
    folder = Path(dataset.folder or dataset.name).expanduser()
    if folder.is_absolute() or ".." in folder.parts:
        raise ConfigError(
            f"Dataset '{dataset.name}': its folder {folder} lies outside {root}, where a stand-in "
            "could be taken for the real thing. Make its 'folder' a plain name."
        )
    return root / folder


def _is_stand_in(folder: Path, reader: str) -> bool:
    """Tell whether a folder holds the stand-in of the dataset with this reader."""
    try:
        return PHANTOMS.read(folder).get("stands_in_for") == reader
    except FormatError:
        return False


def _write(folder: Path, dataset: DatasetSpec, threads: int) -> None:
    """Draw one dataset's stand-in, and mark the folder as synthetic."""
    stand_in = mock_layouts()[dataset.reader]
    eyes = draw_cohort(stand_in.cohort, dataset.reader, threads)
    with atomic_folder(folder) as partial:
        stand_in.write(partial, eyes)
        write_text(
            partial / NOTICE,
            f"This is not {dataset.title}. These are synthetic pictures in its layout, drawn by\n"
            "fundusgraph to rehearse a study. They show nobody, and results on them mean nothing.\n"
            "Do not add real data to this folder.\n",
        )
        PHANTOMS.write(partial, {"synthetic": True, "stands_in_for": dataset.reader, "size": SIZE})
    say(f"{folder}: {len(eyes)} synthetic eyes in the layout of {dataset.title}.")
