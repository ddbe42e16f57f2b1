"""Stand-ins: phantoms in a publisher's own layout, on which a study can be rehearsed."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.errors import ConfigError, DataError, FormatError, listing
from fundusgraph.core.files import atomic_folder, write_text
from fundusgraph.core.formats import PHANTOMS
from fundusgraph.core.progress import say
from fundusgraph.data.phantom.layouts import annotated, graded
from fundusgraph.data.phantom.layouts.cohort import SIZE, Cohort, Visit, draw_cohort
from fundusgraph.study.specs import DatasetSpec

NOTICE = "SYNTHETIC.txt"


@dataclass(frozen=True)
class StandIn:
    cohort: Cohort
    write: Callable[[Path, Sequence[Visit]], None]


# By reader. Each has enough patients for every grade to reach every part of a drawn split.
STAND_INS = {
    "aptos": StandIn(Cohort({"train": 18}), graded.write_aptos),
    "chexpert": StandIn(
        Cohort({"train": 48, "valid": 2}, views=2, grades=(0, 4)), graded.write_chexpert
    ),
    "ddr": StandIn(Cohort({"train": 8, "valid": 4, "test": 5}), annotated.write_ddr),
    "drtid": StandIn(Cohort({"train": 10, "test": 4}, views=2), graded.write_drtid),
    "fgadr": StandIn(Cohort({"all": 10}), annotated.write_fgadr),
    "idrid": StandIn(Cohort({"train": 10, "test": 4}), annotated.write_idrid),
    "messidor2": StandIn(Cohort({"all": 9}, eyes=2), graded.write_messidor2),
    "mfiddr": StandIn(Cohort({"train": 6, "test": 2}, eyes=2, views=4), graded.write_mfiddr),
}


def write_stand_ins(root: Path, datasets: Iterable[DatasetSpec], threads: int = 1) -> None:
    """Write `root/<folder>` for each dataset that a publisher ships, unless it is there.

    Datasets that are drawn, generated or listed in a user's table are passed over. If any folder
    holds something else than its stand-in, nothing at all is written.
    """
    shipped = [it for it in datasets if not (it.phantom or it.table or it.generated)]
    due = {_place(root, dataset): dataset for dataset in shipped}
    taken = [path for path in due if os.path.lexists(path)]
    if foreign := [str(path) for path in taken if not _stands_in(path, due[path].reader)]:
        raise DataError(
            "These exist and are not stand-ins, so they may hold real data. Nothing was written. "
            f"Choose an empty folder for the stand-ins:{listing(foreign)}"
        )
    for path, dataset in due.items():
        if path not in taken:
            _write(path, dataset, threads)


def _place(root: Path, dataset: DatasetSpec) -> Path:
    if dataset.reader not in STAND_INS:
        raise ConfigError(
            f"Dataset '{dataset.name}': the reader '{dataset.reader}' has no stand-in. Leave the "
            f"dataset out. These have one: {', '.join(STAND_INS)}."
        )
    folder = Path(dataset.folder or dataset.name).expanduser()
    if folder.is_absolute() or ".." in folder.parts:
        raise ConfigError(
            f"Dataset '{dataset.name}': its folder {folder} lies outside {root}, where a stand-in "
            "could be taken for the real thing. Make its 'folder' a plain name."
        )
    return root / folder


def _stands_in(folder: Path, reader: str) -> bool:
    try:
        return PHANTOMS.read(folder).get("stands_in_for") == reader
    except FormatError:
        return False


def _write(folder: Path, dataset: DatasetSpec, threads: int) -> None:
    stand_in = STAND_INS[dataset.reader]
    visits = draw_cohort(stand_in.cohort, dataset.reader, threads)
    with atomic_folder(folder) as partial:
        stand_in.write(partial, visits)
        write_text(
            partial / NOTICE,
            f"This is not {dataset.title}. These are synthetic pictures in its layout, drawn by\n"
            "fundusgraph to rehearse a study. They show nobody, and results on them mean nothing.\n"
            "Do not add real data to this folder.\n",
        )
        PHANTOMS.write(partial, {"synthetic": True, "stands_in_for": dataset.reader, "size": SIZE})
    say(f"{folder}: {len(visits)} synthetic eyes in the layout of {dataset.title}.")
