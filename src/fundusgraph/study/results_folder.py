"""Choosing a results folder for each study file, even where two files have one name."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fundusgraph.core.files import keep_out_of_git
from fundusgraph.core.formats import MANIFEST, STUDY
from fundusgraph.core.hashing import file_digest, short_digest
from fundusgraph.study.layout import Layout
from fundusgraph.study.settings import Settings

# What git must not track, as most of it holds patients' ids or photographs.
_PRIVATE = (
    *("data", "datasets", "restricted", "logs", ".state", "checkpoints", "superseded"),
    *("segmenters", "generators", "figures", "report.html", "study.json", ".lock"),
)


@dataclass(frozen=True)
class ResultsFolder:
    """A study's results folder, and the study file that it belongs to.

    `owner` is that file's path from the results, so that both can move together. It is None for a
    shipped study. `labels` are the label tables that the study file names.
    """

    root: Path
    owner: str | None = None
    labels: tuple[Path, ...] = ()

    @classmethod
    def of(cls, path: Path, document: Mapping[str, Any], settings: Settings) -> Self:
        """Choose <results>/<study>, or a folder beside it if another study file has that one."""
        entries = [entry for entry in document.get("datasets", {}).values() if "labels" in entry]
        labels = tuple(Path(entry["labels"]) for entry in entries)
        usual, shipped = settings.results / path.stem, settings.config_dir / "studies" / path.name
        # A variant of a shipped study takes its name in order to share its runs.
        if shipped.exists() and (not labels or shipped.samefile(path)):
            return cls(usual)
        path = path.resolve()
        owner = Path(os.path.relpath(path, settings.results.resolve())).as_posix()
        place = re.sub(r"[^A-Za-z0-9_-]", "_", path.parent.name)
        apart = usual.with_name(f"{usual.name}-{place}-{short_digest(owner)[:4]}")
        photographs = [
            Path(entry.get("images") or Path(entry["labels"]).parent) for entry in entries
        ]
        beside = settings.results.glob(f"{glob.escape(usual.name)}-*-*")
        folders = [usual, *sorted(beside)]
        for folder in folders:
            if _record(folder).get("file") == owner:
                return cls(folder, owner, labels)
        if apart.exists():  # A reviewer has its predictions, and no record.
            return cls(apart, owner, labels)
        for folder in folders:
            if _has_moved(folder, path.stem, labels):
                return cls(folder, owner, labels)
        taken = _record(usual) or _holds_other_photographs(usual, photographs)
        return cls(apart if taken else usual, owner, labels)

    def claim(self) -> None:
        """Write the folder's .gitignore, and record which study file it belongs to."""
        keep_out_of_git(self.root, _PRIVATE)
        record = {"file": self.owner, "labels": _checksums(self.labels)}
        if self.owner and not record.items() <= _record(self.root).items():
            STUDY.write(self.root, record)


def _record(folder: Path) -> dict[str, Any]:
    return STUDY.read(folder) if STUDY.path(folder).exists() else {}


def _checksums(labels: tuple[Path, ...]) -> list[str]:
    return sorted(file_digest(path) for path in labels if path.is_file())


def _has_moved(folder: Path, name: str, labels: tuple[Path, ...]) -> bool:
    """Whether the folder's study file is gone, and had the same label tables as this one."""
    record = _record(folder)
    if not record or Path(record["file"]).stem != name or (folder.parent / record["file"]).exists():
        return False
    known = _checksums(labels)
    return known == record["labels"] or not set(known).isdisjoint(record["labels"])


def _holds_other_photographs(folder: Path, photographs: list[Path]) -> bool:
    """Whether a folder of release 0.1.0, which names no study file, is of other photographs."""
    manifests = Layout(folder, folder).table_manifests()
    roots = {Path(MANIFEST.read(manifest)["root"]).resolve() for manifest in manifests}
    return any(map(Path.exists, roots)) and roots.isdisjoint(map(Path.resolve, photographs))
