"""The contact sheet: one picture of the photographs behind each problem, for a person to judge."""

import hashlib
import io
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from fundusgraph.core.errors import DataError
from fundusgraph.core.files import atomic_file, write_text
from fundusgraph.data.check.kinds import kind_of
from fundusgraph.data.images import read_picture
from fundusgraph.data.manifest import Problem

_MAX_PER_KIND = 12

_TILE, _CAPTION, _GAP, _MARGIN, _HEADING = 180, 46, 4, 24, 40
_WIDTH = 1580
_MAX_TILES = 4
_INK = "#1c2026"
_CHECKSUM_PREFIX = b"fundusgraph contact sheet "


def require_free(path: Path) -> None:
    """Refuse a path that holds anything other than an earlier, unedited contact sheet."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise DataError(f"{path} cannot be the contact sheet. Name a .png or .jpg file.")
    if path.is_symlink() or (path.exists() and not _is_unedited_sheet(path)):
        raise DataError(f"{path} exists, and would be overwritten. Name a new contact sheet.")


def write_contact_sheet(path: Path, root: Path, problems: Mapping[str, Sequence[Problem]]) -> None:
    """Draw the first few problems of each kind, with each problem's photographs side by side."""
    headings: list[tuple[int, str]] = []
    tiles: list[tuple[int, int, str]] = []
    y = _MARGIN
    for kind, of_kind in problems.items():
        shown = [problem for problem in of_kind if problem.images][:_MAX_PER_KIND]
        if not shown:
            continue
        share = f"{len(shown)} of {len(of_kind):,}" if len(shown) < len(of_kind) else len(of_kind)
        headings.append((y, f"{kind_of(kind).heading}: {share}"))
        x, y = _MARGIN, y + _HEADING
        for images in (problem.images[:_MAX_TILES] for problem in shown):
            if x + len(images) * (_TILE + _GAP) > _WIDTH:
                x, y = _MARGIN, y + _TILE + _CAPTION + _GAP
            for image in images:
                tiles.append((x, y, image))
                x += _TILE + _GAP
            x += _MARGIN
        y += _TILE + _CAPTION + _MARGIN
    if not headings:
        headings, y = [(y, "No problem has a photograph to show.")], y + _HEADING + _MARGIN

    sheet = Image.new("RGB", (_WIDTH, y), "white")
    draw = ImageDraw.Draw(sheet)
    large, small = ImageFont.load_default(22), ImageFont.load_default(11)
    for y, heading in headings:
        draw.text((_MARGIN, y), heading, _INK, large)
    for x, y, image in tiles:
        draw.rectangle((x, y, x + _TILE - 1, y + _TILE - 1), "#d5d9de")
        draw.text((x + _TILE / 2, y + _TILE / 2), "cannot be shown", _INK, small, anchor="mm")
        with suppress(DataError):
            photograph = Image.fromarray(read_picture(root / image, _TILE))
            sheet.paste(ImageOps.pad(photograph, (_TILE, _TILE), color="#d5d9de"), (x, y))
        draw.text((x, y + _TILE + 2), _caption(image), _INK, small, spacing=2)
    encoded = io.BytesIO()
    sheet.save(encoded, "JPEG" if path.suffix.lower() in (".jpg", ".jpeg") else "PNG")
    if not path.parent.exists():  # The sheet shows patients, so a folder made for it stays private.
        write_text(path.parent / ".gitignore", "*\n")
    with atomic_file(path) as partial:
        partial.write_bytes(_with_checksum(encoded.getvalue()))


def _with_checksum(picture: bytes) -> bytes:
    """Append a picture's checksum, which viewers ignore and any edit invalidates."""
    return picture + _CHECKSUM_PREFIX + hashlib.sha256(picture).hexdigest().encode()


def _is_unedited_sheet(path: Path) -> bool:
    """Tell whether a file ends in the checksum that `_with_checksum` gave it."""
    content = path.read_bytes() if path.is_file() else b""
    return content == _with_checksum(content.rpartition(_CHECKSUM_PREFIX)[0])


def _caption(image: str) -> str:
    """Wrap a photograph's folder and name into at most three short lines."""
    folder, _, name = image.encode(errors="replace").decode().rpartition("/")
    lines = textwrap.wrap(folder if len(folder) <= 30 else f"{folder[:11]}...{folder[-16:]}", 30)
    return "\n".join([*lines, *textwrap.wrap(name, 28)][-3:])
