"""One picture of the photographs behind each problem, so that a person can judge them."""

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

MOST_OF_A_KIND = 12

_TILE, _CAPTION, _GAP, _MARGIN, _HEADING = 180, 46, 4, 24, 40
_WIDTH = 1580
_MOST_TILES = 4
_INK = "#1c2026"
_SEAL = b"fundusgraph contact sheet "


def require_free(path: Path) -> None:
    """Only a contact sheet that nobody has edited since may be replaced."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise DataError(f"{path} cannot be the contact sheet. Name a .png or .jpg file.")
    if path.is_symlink() or (path.exists() and not _is_unedited_sheet(path)):
        raise DataError(f"{path} exists, and would be overwritten. Name a new contact sheet.")


def write_contact_sheet(path: Path, root: Path, problems: Mapping[str, Sequence[Problem]]) -> None:
    """The photographs of one problem stand side by side."""
    headings: list[tuple[int, str]] = []
    tiles: list[tuple[int, int, str]] = []
    y = _MARGIN
    for kind, own in problems.items():
        shown = [problem for problem in own if problem.images][:MOST_OF_A_KIND]
        if not shown:
            continue
        share = f"{len(shown)} of {len(own):,}" if len(shown) < len(own) else len(own)
        headings.append((y, f"{kind_of(kind).heading}: {share}"))
        x, y = _MARGIN, y + _HEADING
        for images in (problem.images[:_MOST_TILES] for problem in shown):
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
        partial.write_bytes(_sealed(encoded.getvalue()))


def _sealed(picture: bytes) -> bytes:
    """Viewers ignore what follows a picture's end, and no edit leaves that checksum true."""
    return picture + _SEAL + hashlib.sha256(picture).hexdigest().encode()


def _is_unedited_sheet(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return content == _sealed(content.rpartition(_SEAL)[0])


def _caption(image: str) -> str:
    """The file's name, under the end of its folder's."""
    folder, _, name = image.encode(errors="replace").decode().rpartition("/")
    lines = textwrap.wrap(folder if len(folder) <= 30 else f"{folder[:11]}...{folder[-16:]}", 30)
    return "\n".join([*lines, *textwrap.wrap(name, 28)][-3:])
