"""Where a dataset comes from, and which of its parts are already on disk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from fundusgraph.core.search import entries, find_all

_ARCHIVE = re.compile(r"\.(zip(\.\d{3})?|rar|7z|tar|tgz|tar\.\w+)$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """One archive, or set of archives, of a dataset. docs/downloads.md describes each setting."""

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

    @property
    def scriptable(self) -> bool:
        return any([self.url, self.drive_folder, self.kaggle_dataset, self.kaggle_competition])

    def placed(self, folder: Path) -> list[Path]:
        """The archives that the user has put in the dataset's folder, or by name beside it."""
        if self.archive is None:
            return archives_in(folder)
        start = _plain(self.archive.removesuffix(".zip"))
        for place in (folder, folder.parent):
            if found := [p for p in archives_in(place) if _plain(p.name).startswith(start)]:
                return found
        return []

    def by_hand(self, folder: Path) -> str:
        """The cure for every download that fails."""
        what = self.archive or "the archive"
        what = f"the {self.parts} parts of {what}" if self.parts else what
        return f"{self.obtain} Put {what}, packed or unpacked, in {folder.absolute()}.".strip()


def archives_in(folder: Path) -> list[Path]:
    return [Path(e.path) for e in entries(folder) if _ARCHIVE.search(e.name) and e.is_file()]


def lacking(sources: Sequence[Source], folder: Path) -> list[Source]:
    """The sources to unpack or fetch, in order.

    A dataset that can be used as it is causes no download, so an optional source comes only with
    a needed one. It goes first, or an interruption would leave it out for good.
    """
    absent = [source for source in sources if not find_all(folder, source.provides)]
    needed = [source for source in absent if not source.optional]
    return [s for s in absent if s.optional and (needed or s.placed(folder))] + needed


def _plain(name: str) -> str:
    """Browsers save "A. Segmentation" as "A.%20Segmentation" or "A._Segmentation"."""
    return re.sub(r"[\W_]", "", unquote(name).lower())
