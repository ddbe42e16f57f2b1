"""Stored formats and their versions.

Each stored result has one JSON record that names its format and version. When a format changes,
raise its version here and migrate older records in `Format.read`: they must keep opening.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import write_text

Record = dict[str, Any]
StrPath = str | PathLike[str]


class _Fields(dict[str, Any]):
    """An object of a stored record, for which a missing key raises a `FormatError`."""

    path: Path | str = "A stored record"

    def __missing__(self, key: str) -> NoReturn:
        raise FormatError(
            f"{self.path} lacks the key '{key}'. Copy its folder again, or delete the folder and "
            "run the workflow to rebuild it."
        )


def _parse(path: Path) -> Any:
    """Parse a JSON record, refusing NaN and infinity."""

    def fields(pairs: list[tuple[str, Any]]) -> _Fields:
        record = _Fields(pairs)
        record.path = path
        return record

    def finite(text: str) -> float:
        if not math.isfinite(number := float(text)):
            raise ValueError(f"{text} is not a finite number")
        return number

    content = path.read_bytes()
    return json.loads(content, object_pairs_hook=fields, parse_float=finite, parse_constant=finite)


@dataclass(frozen=True)
class Format:
    """A kind of result folder: the record `<name>.json`, and the `files` that go with it."""

    name: str
    version: int
    files: tuple[str, ...]

    def path(self, folder: Path) -> Path:
        """The path of the record in `folder`."""
        return folder / f"{self.name}.json"

    def paths(self, folder: Path) -> list[Path]:
        """The paths of the record and of the files that go with it."""
        return [self.path(folder), *(folder / name for name in self.files)]

    def write(self, folder: Path, content: Mapping[str, Any]) -> None:
        """Write the record atomically, with the format's name and version."""
        record = {"format": f"fundusgraph/{self.name}", "format_version": self.version, **content}
        write_text(self.path(folder), json.dumps(record, indent=1, allow_nan=False) + "\n")

    def read(self, folder: Path) -> Record:
        """Read the record. Raise a `FormatError` if it is missing, damaged or too new."""
        path = self.path(folder)
        cure = f"Delete {folder} and run the workflow to rebuild it."
        try:
            record = _parse(path)
        except (FileNotFoundError, NotADirectoryError):
            raise FormatError(
                f"{folder} is not a {self.name} folder: it has no {path.name}. "
                "Check the path, or run the workflow to build it."
            ) from None
        except ValueError as error:
            raise FormatError(f"{path} is damaged ({error}). {cure}") from None
        if (
            not isinstance(record, dict)
            or record.get("format") != f"fundusgraph/{self.name}"
            or not isinstance(record.get("format_version"), int)
        ):
            raise FormatError(f"{path} is not a fundusgraph {self.name} record. {cure}")
        if record["format_version"] > self.version:
            raise FormatError(
                f"{path} has format version {record['format_version']}, and this release reads "
                f"up to version {self.version}. Upgrade fundusgraph."
            )
        return record

    def is_current(self, folder: Path, checksum: str, key: str = "checksum") -> bool:
        """Whether `folder` has all its files, and its record has this checksum under `key`."""
        whole = all(path.exists() for path in self.paths(folder))
        return whole and self.read(folder).get(key) == checksum


PHANTOMS = Format("phantoms", 1, ("labels.csv",))
# Version 2 added `copies`, `notes` and annotations.csv, and version 3 `view_names`. An earlier one
# reads as having none of them.
MANIFEST = Format("manifest", 3, ("photographs.csv",))
CHECK = Format("check", 1, ("problems.csv",))
CHECK_SUMMARY = Format("summary", 1, ())
SPLIT = Format("split", 1, ("parts.csv",))
CACHE = Format("cache", 1, ("images.npy", "index.csv"))
MODEL = Format("model", 1, ("weights.safetensors", "history.csv"))
# A card lies in its model's folder. Version 2 added the calibration's `cuts`, the `appearance` of
# the training photographs, and their perceptual hashes in seen.txt. Version 1 reads as having none.
# Version 3 added the `offsets` and the `recalibration` that `fundusgraph calibrate` writes.
CARD = Format("card", 3, ("card.md", "seen.txt"))
# Version 2 added views.npz, for a model of several views.
PREDICTIONS = Format(
    "predictions", 2, ("test.csv", "validation.csv", "embeddings.npz", "history.csv")
)
SEGMENTER = Format("segmenter", 1, ("weights.safetensors", "history.csv", "taught.npz"))
QUALITY = Format("quality", 1, ("weights.safetensors",))
SEGMENTER_SCORES = Format("scores", 1, ())
FINDINGS = Format("findings", 1, ("findings.npz",))
ANALYSIS = Format("analysis", 1, ("values.npz",))
SEGMENTATION = Format("segmentation", 1, ("photographs.csv", "lesions.csv"))
GRADING = Format("grading", 1, ("grades.csv", "patients.csv"))
REFERENCE = Format("reference", 1, ("metrics.csv", "confusions.csv"))
ARCHIVE = Format("archive", 1, ())
ARCHIVED_RUN = Format("run", 1, ("values.npz",))
BASE_MODEL = Format("base", 1, ("files.paths",))
GENERATOR = Format("generator", 1, ("weights.safetensors", "history.csv"))
LESION_MASKS = Format("masks", 1, ("masks.npy", "masks.csv"))
ABSENCES = Format("absences", 1, ())
STUDY = Format("study", 1, ())
CODE = Format("code", 1, ())
MEASUREMENT = Format("measurement", 1, ())
