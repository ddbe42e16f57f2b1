"""Downloading one file, so that a broken connection costs only what was not yet received."""

import re
import time
from pathlib import Path
from urllib.parse import urlsplit

import requests

from fundusgraph import __version__
from fundusgraph.core.errors import DataError
from fundusgraph.core.hashing import file_digest
from fundusgraph.core.progress import Progress, say

# Seconds to wait before each retry. They start again after an attempt that got further.
PAUSES = (1.0, 4.0, 15.0, 60.0)
TIMEOUT = 60
# Zenodo has refused the name that the requests library gives itself.
_USER_AGENT = f"fundusgraph/{__version__}"
_CHUNK = 2**16
_PASSING = (408, 425, 429, 500, 502, 503, 504)


class _Interrupted(Exception):
    """Trying again may help."""


def fetch(url: str, target: Path, size: int | None = None, checksum: str | None = None) -> None:
    """`target` appears only when it is whole. `checksum` is written like "md5:DIGEST"."""
    if target.exists():
        return
    partial = target.with_name(f"{target.name}.part")
    # An address can hold a password or a signature, which must not reach a log.
    address = urlsplit(url)
    place = f"{address.netloc.rpartition('@')[2]}{address.path}"
    failures, furthest = 0, _size(partial)
    while True:
        try:
            _receive(url, place, partial, size)
            break
        except (_Interrupted, requests.RequestException) as error:
            cause = str(error) if isinstance(error, _Interrupted) else type(error).__name__
        if _size(partial) > furthest:
            failures, furthest = 0, _size(partial)
        if failures == len(PAUSES):
            raise DataError(
                f"{place} could not be downloaded ({cause}). Check the network and run the same "
                "command again, which goes on from what has arrived."
            )
        say(f"{place}: {cause}. Trying again in {PAUSES[failures]:g} s.")
        time.sleep(PAUSES[failures])
        failures += 1
    if fault := _mismatch(partial, size, checksum):
        _discard(partial)
        raise DataError(
            f"{place} is not the file that was expected: {fault}. It was discarded. Try again; if "
            "the publisher has changed the file, correct the source's 'size' and 'checksum'."
        )
    partial.replace(target)
    _version(partial).unlink(missing_ok=True)


def _receive(url: str, place: str, partial: Path, size: int | None) -> None:
    have = _size(partial)
    # Offsets must count the file's own bytes, and not those of a compressed transfer.
    headers = {"Accept-Encoding": "identity", "User-Agent": _USER_AGENT}
    if have:
        headers["Range"] = f"bytes={have}-"
        if _version(partial).exists():  # If the file has changed, the server sends all of it.
            headers["If-Range"] = _version(partial).read_text()
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        status, sent = response.status_code, response.headers
        if status == 416 and sent.get("Content-Range") == f"bytes */{have}":
            return
        resumed = status == 206 and sent.get("Content-Range", "").startswith(f"bytes {have}-")
        if status in (206, 416) and not resumed:
            _discard(partial)
            raise _Interrupted("the server cannot go on from what has arrived")
        if status in _PASSING:
            raise _Interrupted(f"HTTP {status}")
        if status in (401, 403):
            raise DataError(
                f"{place} refused the download (HTTP {status}). It may want a login, or turn "
                "away scripts or your network. Fetch the file in a browser."
            )
        if status not in (200, 206):
            raise DataError(f"{place} answered HTTP {status}. The file may have moved.")

        chunks = response.iter_content(_CHUNK)
        first = next(chunks, b"")
        if not resumed:
            if is_web_page(first):
                raise DataError(
                    f"{place} sent a web page instead of the file, perhaps about a quota or a "
                    "login. Nothing of it was kept. Try again later."
                )
            _discard(partial)
            tag = sent.get("ETag", "W/")  # A weak tag cannot vouch for a range of bytes.
            if version := sent.get("Last-Modified") if tag.startswith("W/") else tag:
                _version(partial).write_text(version)
        start = _size(partial)
        length = sent.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else size
        progress = Progress(place, total, done=start)
        with partial.open("ab") as file:
            file.write(first)
            progress.done += len(first)
            for chunk in chunks:
                file.write(chunk)
                progress.advance(f"{file.tell() / 1e6:,.0f} MB", len(chunk))
        if total and _size(partial) < total:
            raise _Interrupted("the connection ended early")


def is_web_page(start: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*<(!|\?xml|html|head|body)", start, re.I) is not None


def _mismatch(file: Path, size: int | None, checksum: str | None) -> str | None:
    if size is not None and _size(file) != size:
        return f"it has {_size(file):,} bytes instead of {size:,}"
    if checksum:
        method, _, expected = checksum.partition(":")
        found = file_digest(file, method)
        if found != expected.lower():
            return f"its {method} checksum is {found} instead of {expected}"
    return None


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _version(partial: Path) -> Path:
    return partial.with_suffix(".version")


def _discard(partial: Path) -> None:
    partial.unlink(missing_ok=True)
    _version(partial).unlink(missing_ok=True)
