"""`fundusgraph segment`: masks, overlays and tables for any photographs."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from fundusgraph import __version__
from fundusgraph.core.csvfile import csv_bytes
from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.files import keep_out_of_git
from fundusgraph.core.formats import SEGMENTATION
from fundusgraph.core.generated_files import GeneratedFiles
from fundusgraph.core.locks import try_lock
from fundusgraph.core.progress import Progress, say
from fundusgraph.core.search import walk
from fundusgraph.data.findings import Rows
from fundusgraph.data.framing import unframe_mask, unframe_point
from fundusgraph.data.images import is_picture
from fundusgraph.data.masks import CODES, LESIONS
from fundusgraph.data.outputs import is_output
from fundusgraph.segmentation.image import FundusImage, load_image
from fundusgraph.segmentation.overlays import draw_overlay
from fundusgraph.segmentation.predictor import Segmented, SegmenterPredictor

Row = list[object]

PHOTOGRAPH_COLUMNS = (
    *("photograph", "status", "disc_x", "disc_y", "disc_diameter", "disc_confidence"),
    *("fovea_x", "fovea_y", "fovea_confidence", *LESIONS),
)
LESION_COLUMNS = ("photograph", "type", "x", "y", "area", "confidence")
_PICTURES = ("masks", "overlays")


def list_photographs(source: Path, out: Path | None = None) -> dict[str, Path]:
    """The photographs under `source` by relative path, without those that fundusgraph wrote."""
    if source.is_file():
        return {source.name: source}
    if not source.is_dir():
        raise DataError(f"{source} does not exist. Name a photograph, or a folder of them.")
    ours = {(out / name).resolve() for name in _PICTURES} if out else set()
    paths = [path for entry in walk(source) if is_picture(path := Path(entry.path))]
    paths = [path for path in paths if ours.isdisjoint(path.parent.resolve().joinpath("_").parents)]
    paths = [path for path in paths if not is_output(path, source)]
    if not paths:
        raise DataError(
            f"{source} holds no JPEG, PNG, TIFF, BMP or DICOM file. Name a folder that does."
        )
    return {path.relative_to(source).as_posix(): path for path in sorted(paths)}


def export(predictor: SegmenterPredictor, photographs: dict[str, Path], out: Path) -> None:
    """Segment the photographs, and write their masks, overlays and tables into `out`.

    If some photographs cannot be used, the error is raised after all the others are written.
    """
    with _claim(out) as files:
        faults = _export(predictor, photographs, files)
    say(f"Photographs segmented: {len(photographs) - len(faults):,}. The results are in {out}.")
    if files.kept:
        say(
            "These files are not as this command wrote them, so they are kept. To have one made "
            f"again, delete it:{listing(files.kept, len(files.kept))}"
        )
    if faults:
        raise DataError(
            f"{len(faults):,} of {len(photographs):,} photographs cannot be used:{listing(faults)}"
        )


def _export(
    predictor: SegmenterPredictor, photographs: dict[str, Path], files: GeneratedFiles
) -> list[str]:
    """Write all the files, and return the error message of each unusable photograph."""
    stems = _stems(list(photographs))
    rows: list[Row] = []
    lesions: list[Row] = []
    faults = []
    progress = Progress("Segmenting", len(photographs))
    for name, path in photographs.items():
        shown = os.fsencode(name).decode(errors="replace")
        try:
            fundus = load_image(path, predictor.crop, predictor.size)
        except DataError as error:
            faults.append(str(error))
            rows.append(unusable_row(shown))
        else:
            segmented = predictor.find(fundus)
            _write_pictures(files, stems[name], fundus, segmented, predictor)
            rows.append(photograph_row(shown, fundus, segmented, predictor))
            lesions += lesion_rows(shown, fundus, segmented.found.lesions)
        progress.advance()
    _write_table(files, "photographs", csv_bytes(PHOTOGRAPH_COLUMNS, rows))
    _write_table(files, "lesions", csv_bytes(LESION_COLUMNS, lesions))
    return faults


@contextmanager
def _claim(out: Path) -> Iterator[GeneratedFiles]:
    """Lock `out` and track the files written there, as a user's masks can have our names."""
    if not SEGMENTATION.path(out).exists():
        for name in (*_PICTURES, *SEGMENTATION.files):
            if (out / name).exists():
                raise DataError(
                    f"{out / name} exists, and would be overwritten. Choose another --out."
                )
    if not (lock := try_lock(out / ".lock")):
        raise DataError(f"Another call is writing into {out}. Wait, or choose another --out.")
    with lock:
        record = SEGMENTATION.read(out) if SEGMENTATION.path(out).exists() else {}
        files = GeneratedFiles(out, record.get("files", {}))
        about = {"fundusgraph": __version__, "files": files.checksums}
        SEGMENTATION.write(out, about)
        names = [SEGMENTATION.path(out).name, ".lock", *_PICTURES, *SEGMENTATION.files]
        keep_out_of_git(out, [*names, "*.new*.csv"])
        try:
            yield files
        finally:
            SEGMENTATION.write(out, about)


def _write_table(files: GeneratedFiles, stem: str, content: bytes) -> None:
    """Write `<stem>.csv`, or `<stem>.new.csv` if the user has edited the former."""
    if files.write(f"{stem}.csv", content):
        return
    names = (f"{stem}.new{number if number > 1 else ''}.csv" for number in count(1))
    name = next(name for name in names if files.write(name, content))
    say(f"{files.root / stem}.csv has been changed, so the new table is {name}.")


def _stems(names: Sequence[str]) -> dict[str, str]:
    """Each photograph's output name: without its extension, unless two would then clash."""
    stems = {name: re.sub(r"(?<=[^/])\.([a-z]+|jp2)$", "", name, flags=re.I) for name in names}
    counts = Counter(stem.lower() for stem in stems.values())
    return {name: stem if counts[stem.lower()] == 1 else name for name, stem in stems.items()}


def _write_pictures(
    files: GeneratedFiles,
    stem: str,
    fundus: FundusImage,
    segmented: Segmented,
    predictor: SegmenterPredictor,
) -> None:
    for structure, mask in predictor.masks(segmented).items():
        placed = unframe_mask(mask, fundus.box, fundus.shape)
        files.write(
            f"masks/{stem}_{CODES[structure]}.png", _encoded(Image.fromarray(placed), "PNG")
        )
    overlay = Image.fromarray(draw_overlay(fundus, segmented))
    files.write(f"overlays/{stem}.jpg", _encoded(overlay, "JPEG", quality=90, subsampling=0))


def _encoded(picture: Image.Image, kind: str, **options: int) -> bytes:
    picture.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def unusable_row(name: str) -> Row:
    """The row of photographs.csv for a photograph that cannot be used."""
    return [name, "unusable", *[None] * (len(PHOTOGRAPH_COLUMNS) - 2)]


def photograph_row(
    name: str, fundus: FundusImage, segmented: Segmented, predictor: SegmenterPredictor
) -> Row:
    """A segmented photograph's row of photographs.csv."""
    disc, fovea, lesions = segmented.found.disc, segmented.found.fovea, segmented.found.lesions
    diameter = round(float(disc["diameter"]) * _area(fundus) ** 0.5, 1)
    counts = np.bincount(lesions["type"], minlength=len(LESIONS)).tolist()
    cells: list[tuple[object, list[float]]] = [
        (disc["found"], [*_place(fundus, disc), diameter, _confidence(disc)]),
        (fovea["found"], [*_place(fundus, fovea), _confidence(fovea)]),
        ("lesions" in predictor.segmenters, counts),
    ]
    return [name, "ok", *(value if known else None for known, values in cells for value in values)]


def lesion_rows(name: str, fundus: FundusImage, lesions: Rows) -> Iterator[Row]:
    """Yield a photograph's rows of lesions.csv."""
    for lesion in lesions:
        area = round(float(lesion["area"]) * _area(fundus), 1)
        yield [name, LESIONS[lesion["type"]], *_place(fundus, lesion), area, _confidence(lesion)]


def _place(fundus: FundusImage, finding: Rows) -> list[float]:
    """A finding's (x, y) in the photograph's pixels."""
    return unframe_point(finding["position"], fundus.box, fundus.shape).round(1).tolist()


def _confidence(finding: Rows) -> float:
    return round(float(finding["confidence"]), 3)


def _area(fundus: FundusImage) -> float:
    """The area of the prepared picture, in the photograph's pixels."""
    left, top, right, bottom = fundus.box
    return (right - left) * (bottom - top) * fundus.shape[0] * fundus.shape[1]
