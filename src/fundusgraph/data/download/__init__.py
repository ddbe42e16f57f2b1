"""Downloading and unpacking a dataset, without touching the files that are already there."""

import shutil
from contextlib import suppress
from pathlib import Path

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.progress import say
from fundusgraph.core.search import find_all
from fundusgraph.data.download.archives import DamagedArchiveError, unpack
from fundusgraph.data.download.clients import fetch_drive_folder, fetch_kaggle, fetch_url
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.preflight import absent_data
from fundusgraph.study.sources import Source, archives_in, lacking


def obtain(dataset: DatasetSpec, folder: Path, download: bool = True) -> None:
    """Unpack each source that `folder` lacks into a new subfolder, fetching it if need be."""
    if faults := absent_data(dataset, folder, download):
        raise DataError(f"This must be done by hand:{listing(faults)}")
    for source in lacking(dataset.sources, folder):
        if find_all(folder, source.provides):  # It came in one archive with another source.
            continue
        if archives := source.placed(folder):
            _install(source, archives, folder)
        elif download and source.scriptable:
            try:
                _download(source, folder)
            except DataError as error:
                message = f"{dataset.title}: {error}\nOr do it by hand: {source.by_hand(folder)}"
                if not source.optional:
                    raise DataError(message) from None
                say(f"{message}\nGoing on without this optional part.")


def _download(source: Source, folder: Path) -> None:
    """Fetch a source into a hidden staging folder, unpack it, and delete the download."""
    _require_room(source, folder)
    staging = folder.parent / f".{folder.name}.{source.name}.download"
    try:
        staging.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(
            f"{folder.parent} cannot be written to ({error.strerror}). Choose another data_root."
        ) from None
    say(f"Downloading {source.archive or folder.name} for {folder}.")
    try:
        if source.url:
            target = staging / (source.archive or "data.zip")
            fetch_url(source.url, target, source.size, source.checksum)
        elif source.drive_folder:
            fetch_drive_folder(source.drive_folder, staging)
        else:
            fetch_kaggle(source.kaggle_dataset, source.kaggle_competition, staging)
        if not archives_in(staging):
            raise DamagedArchiveError([], "The download held no archive. Try again later.")
        _install(source, archives_in(staging), folder)
    except DamagedArchiveError as error:
        # Sound parts stay for the next attempt, which would take a bad one for finished.
        for file in error.files:
            file.unlink(missing_ok=True)
        raise
    else:
        shutil.rmtree(staging)
    finally:
        with suppress(OSError):
            staging.rmdir()


def _install(source: Source, archives: list[Path], folder: Path) -> None:
    """Unpack archives into the source's subfolder, which appears only if it is complete."""
    _require_room(source, folder)
    was_there = folder.exists()
    try:
        with atomic_folder(folder / source.name) as partial:
            unpack(archives, partial, source.parts)
            if not find_all(partial, source.provides):
                raise DamagedArchiveError(
                    archives,
                    f"{archives[0]} does not hold {source.provides}, so it is not the archive "
                    "that is needed. Replace it.",
                )
    finally:
        if not was_there:
            with suppress(OSError):
                folder.rmdir()


def _require_room(source: Source, folder: Path) -> None:
    """Raise a `DataError` if the source's subfolder already exists."""
    if (folder / source.name).exists():
        raise DataError(
            f"{folder / source.name} lacks {source.provides}, and is never overwritten. "
            "Restore that, or move the folder away."
        )
