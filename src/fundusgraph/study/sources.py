"""Where a dataset comes from, and which of its parts are already on disk."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from fundusgraph.core.search import entries, find_all

_ARCHIVE = re.compile(r"\.(zip(\.\d{3})?|rar|7z|tar|tgz|tar\.\w+)$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """One archive, or set of archives, of a dataset. docs/datasets.md describes each setting."""

    name: str
    provides: str
    archive: str | None = None
    parts: int | None = None
    url: str | None = None
    size: int | None = None
    checksum: str | None = None
    drive_folder: str | None = None
    kaggle_dataset: str | None = None
    kaggle_competition: str | None = None
    optional: bool = False
    obtain: str = ""
    # Whether the dataset has no other source, so that any archive in its folder is this one's.
    alone: bool = True

    @property
    def scriptable(self) -> bool:
        """Whether it can be downloaded without a person."""
        return any([self.url, self.drive_folder, self.kaggle_dataset, self.kaggle_competition])

    def placed(self, folder: Path) -> list[Path]:
        """The archives that the user has put in the dataset's folder, or by name beside it."""
        inside = [path for path in archives_in(folder) if self.alone or self._is_ours(path)]
        # Beside the folder lies anything, so only the very name counts, or a browser's "name (1)".
        name = re.compile(rf"{_plain(self.archive or '').removesuffix('zip')}\d?zip(\d{{3}})?")
        beside = archives_in(folder.parent) if self.archive else []
        return inside or [path for path in beside if name.fullmatch(_plain(path.name))]

    def _is_ours(self, path: Path) -> bool:
        """Whether an archive is this source, by its name or by what it holds."""
        start = _plain(self.archive or self.name).removesuffix("zip")
        if _plain(path.name).startswith(start):
            return True
        try:
            with zipfile.ZipFile(path) as archive:
                names = {part for name in archive.namelist() for part in name.lower().split("/")}
        except (OSError, zipfile.BadZipFile):
            return False
        wrapped = any(_plain(name).startswith(f"{start}zip") for name in names)
        return wrapped or self.provides.lower() in names

    def by_hand(self, folder: Path) -> str:
        """Return instructions for placing the archive by hand, for when a download fails."""
        what = self.archive or "the archive"
        what = f"the {self.parts} parts of {what}" if self.parts else what
        return f"{self.obtain} Put {what}, packed or unpacked, in {folder.absolute()}.".strip()


def archives_in(folder: Path) -> list[Path]:
    """List the archives directly inside a folder."""
    return [Path(e.path) for e in entries(folder) if _ARCHIVE.search(e.name) and e.is_file()]


def lacking(sources: Sequence[Source], folder: Path) -> list[Source]:
    """The sources to unpack or fetch, in order.

    A dataset that can be had without a download causes none, so an optional source is fetched only
    with a needed one. It goes first, or an interruption would leave it out for good.
    """
    absent = [source for source in sources if not find_all(folder, source.provides)]
    needed = [source for source in absent if not source.optional]
    fetching = any(not source.placed(folder) for source in needed)
    return [s for s in absent if s.optional and (fetching or s.placed(folder))] + needed


def is_at_hand(sources: Sequence[Source], folder: Path) -> bool:
    """Whether the dataset can be had without a download."""
    needed = [source for source in lacking(sources, folder) if not source.optional]
    return all(source.placed(folder) for source in needed) if sources else folder.is_dir()


def _plain(name: str) -> str:
    """Strip case and punctuation, as browsers save "A. B" as "A.%20B" or "A._B"."""
    return re.sub(r"[\W_]", "", unquote(name).lower())
