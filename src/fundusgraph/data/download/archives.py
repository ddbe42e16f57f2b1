"""Unpacking zip archives, whole or cut into .001, .002, ..."""

import bisect
import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path, PureWindowsPath
from typing import Any

from fundusgraph.core.errors import DataError
from fundusgraph.core.progress import Progress

_PART = re.compile(r"(.+\.zip)\.(\d{3})", re.IGNORECASE)
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!|\?xml|html|head|body)", re.IGNORECASE)
_SIDE_FILE = re.compile(r"readme|licen[cs]e|\.", re.IGNORECASE)


class DamagedArchiveError(DataError):
    """An archive cannot be unpacked, and its `files` have to be fetched again."""

    def __init__(self, files: Sequence[Path], message: str) -> None:
        super().__init__(message)
        self.files = files


def unpack(files: Sequence[Path], folder: Path, parts: int | None = None) -> None:
    """Unpack zip files into `folder`, or each into a subfolder if their contents conflict.

    `parts` is the number of parts that a split archive should have, if that is known.
    """
    for file in files:
        _require_zip(file)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        bare = [part for file in files for part in _unwrapped(file, Path(scratch))]
        archives = _grouped(bare, parts)
        apart = _have_conflicting_files(list(archives.values()))
        for name, members in archives.items():
            _extract(members, folder / Path(name).stem if apart else folder)


def _have_conflicting_files(archives: Sequence[Sequence[Path]]) -> bool:
    """Tell whether two archives hold different files under one name."""
    checksums: dict[str, int] = {}
    for files in archives:
        with _opened(files) as archive:
            if any(checksums.setdefault(m.filename, m.CRC) != m.CRC for m in _members(archive)):
                return True
    return False


def _require_zip(file: Path) -> None:
    """Refuse a web page that was saved as an archive, and any archive that is not a zip."""
    with file.open("rb") as content:
        start = content.read(512)
    part = _PART.fullmatch(file.name)
    if _WEB_PAGE.match(start) and (not part or b"html" in start.lower()):
        raise DamagedArchiveError(
            [file],
            f"{file} is a web page, perhaps about a quota or a login, and not an archive. "
            "Download it again, later or with a browser.",
        )
    if not part and file.suffix.lower() != ".zip":
        raise DataError(f"{file} is not a zip archive. Unpack it yourself, in the same folder.")


def _unwrapped(file: Path, scratch: Path) -> list[Path]:
    """Return the archives inside a zip that a browser has wrapped around them, or else the file."""
    if _PART.fullmatch(file.name):
        return [file]
    with _opened([file]) as archive:
        names = [PureWindowsPath(member.filename).name for member in _members(archive)]
    inner = [name for name in names if _PART.fullmatch(name) or name.lower().endswith(".zip")]
    if not inner or not all(name in inner or _SIDE_FILE.match(name) for name in names):
        return [file]
    _extract([file], scratch / file.name)
    return [path for path in (scratch / file.name).rglob("*") if path.name in inner]


def _grouped(files: Sequence[Path], expected: int | None) -> dict[str, list[Path]]:
    """Map each archive's name to its files in order, and refuse one that lacks a part."""
    whole = {file.name: [file] for file in files if not _PART.fullmatch(file.name)}
    split: dict[str, dict[int, Path]] = defaultdict(dict)
    for file in files:
        if part := _PART.fullmatch(file.name):
            split[part[1]][int(part[2])] = file
    for name, parts in split.items():
        if name in whole:  # The user has joined them already.
            continue
        numbers = range(1, max(*parts, expected or 1) + 1)
        if absent := [f"{name}.{number:03}" for number in numbers if number not in parts]:
            raise DataError(
                f"{name} cannot be unpacked without {', '.join(absent)}. Download what is missing, "
                "and put it with the other parts."
            )
        whole[name] = [parts[number] for number in numbers]
    return whole


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """List an archive's files, without folders and macOS metadata."""
    files = (member for member in archive.infolist() if not member.filename.endswith(("/", "\\")))
    return [member for member in files if "__MACOSX" not in member.filename]


def _extract(files: Sequence[Path], folder: Path) -> None:
    """Extract one archive, given as its parts, after checking its paths and the free disk space."""
    folder.mkdir(parents=True, exist_ok=True)
    with _opened(files) as archive:
        members = _members(archive)
        targets = [folder / _safe_member_path(files[0], member.filename) for member in members]
        if any(member.flag_bits & 1 for member in members):
            raise DataError(f"{files[0]} needs a password. Unpack it yourself, in the same folder.")
        needed, free = sum(m.file_size for m in members), shutil.disk_usage(folder).free
        if needed > free:
            raise DataError(
                f"{files[0]} unpacks to {needed / 1e9:,.1f} GB, and its disk has "
                f"{free / 1e9:,.1f} GB free. Make room, or choose another data_root."
            )
        progress = Progress(f"Unpacking {files[0].name}", len(members))
        for member, target in zip(members, targets, strict=True):
            # Only plain files are written, so no link can lead a later member outside.
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)
            progress.advance()


def _safe_member_path(archive: Path, name: str) -> Path:
    """Return a member's relative path, and refuse one that leads outside the folder."""
    path = PureWindowsPath(name)  # It takes both kinds of slash, and knows drive letters.
    if path.anchor or ".." in path.parts:
        raise DamagedArchiveError(
            [archive],
            f"{archive} would write outside its folder, to {name!r}. Nothing was unpacked. "
            "Get the archive from its publisher.",
        )
    return Path(*path.parts)


@contextmanager
def _opened(files: Sequence[Path]) -> Iterator[zipfile.ZipFile]:
    """Open an archive from its parts, and turn any damage into an error that names a cure."""
    try:
        with _Joined(files) as joined, zipfile.ZipFile(io.BufferedReader(joined)) as archive:
            yield archive
    except NotImplementedError as error:
        raise DataError(f"{files[0]}: {error}. Unpack it yourself, in the same folder.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        suspects, hint = _parts_to_download_again(files)
        raise DamagedArchiveError(
            suspects, f"{files[0]} is damaged or incomplete ({error}). {hint}"
        ) from None


def _parts_to_download_again(files: Sequence[Path]) -> tuple[Sequence[Path], str]:
    """Return the files that are probably damaged, and advice.

    All parts but the last are one size.
    """
    part = _PART.fullmatch(files[-1].name)
    if not part:
        return files, "Download it again."
    sizes = [file.stat().st_size for file in files]
    if short := [file for file, size in zip(files[:-1], sizes, strict=False) if size < max(sizes)]:
        return short, f"Download {', '.join(file.name for file in short)} again: it is cut short."
    if sizes[-1] == max(sizes):
        return files, f"Is {part[1]}.{len(files) + 1:03} missing? If not, download all again."
    return files, f"Download {files[-1].name} again, and if that fails, every part."


class _Joined(io.RawIOBase):
    """Several files read as one stream, which spares the disk a joined copy."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._stack = ExitStack()
        self._files = [self._stack.enter_context(io.FileIO(path)) for path in paths]
        self._starts = [0, *accumulate(path.stat().st_size for path in paths)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._starts[-1])[whence]
        if position < 0:
            # zipfile expects this while it probes the end; elsewhere it means that bytes are lost.
            raise (OSError if whence == io.SEEK_END else EOFError)("it is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        index = bisect.bisect_right(self._starts, self._position) - 1
        if index == len(self._files):
            return 0
        self._files[index].seek(self._position - self._starts[index])
        count = self._files[index].readinto(buffer) or 0
        self._position += count
        return count

    def close(self) -> None:
        self._stack.close()
        super().close()
