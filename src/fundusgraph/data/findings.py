"""What the segmenters found in each photograph, in a few numbers.

Positions and lengths are fractions of the prepared picture's side, with y pointing down, and areas
are fractions of its area. So findings hold at any size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import FINDINGS
from fundusgraph.data.lesion_masks import PackedMasks

Rows = NDArray[np.void]

# `type` indexes `data.masks.LESIONS`.
LESION = np.dtype([("type", "u1"), ("position", "f4", 2), ("area", "f4"), ("confidence", "f4")])
# A fovea has no diameter. What is not found has zeros.
LANDMARK = np.dtype(
    [("found", "?"), ("position", "f4", 2), ("diameter", "f4"), ("confidence", "f4")]
)
# With fewer lesions, a graph has no regions.
FEWEST_FOR_REGIONS = 3


@dataclass(frozen=True)
class Found:
    """One photograph's findings. `disc` and `fovea` are single `LANDMARK` records."""

    disc: Rows
    fovea: Rows
    lesions: Rows


def landmark(
    position: Sequence[float] | None = None, diameter: float = 0.0, confidence: float = 0.0
) -> Rows:
    """Without a position, one that is not in view."""
    found = position is not None
    return np.array((found, position if found else (0, 0), diameter, confidence), LANDMARK)


NOTHING = Found(landmark(), landmark(), np.zeros(0, LESION))


def save_findings(
    folder: Path,
    findings: Mapping[str, Found],
    record: Mapping[str, Any],
    masks: PackedMasks | None = None,
) -> None:
    """`findings` go by the checksum of the photograph's file."""
    each = findings.values()
    with atomic_folder(folder) as partial:
        np.savez_compressed(
            partial / "findings.npz",
            sha256=np.array(list(findings), dtype="S64"),
            disc=np.stack([found.disc for found in each]),
            fovea=np.stack([found.fovea for found in each]),
            counts=np.array([len(found.lesions) for found in each]),
            lesions=np.concatenate([found.lesions for found in each]),
        )
        if masks:
            masks.write(partial)
        FINDINGS.write(partial, record)


def load_findings(folder: Path) -> dict[str, Found]:
    FINDINGS.read(folder)
    try:
        with np.load(folder / "findings.npz") as stored:
            lesions = np.split(stored["lesions"], np.cumsum(stored["counts"])[:-1])
            rows = zip(stored["sha256"], stored["disc"], stored["fovea"], lesions, strict=True)
            return {key.decode(): Found(*map(np.asarray, parts)) for key, *parts in rows}
    except (BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
        raise FormatError(
            f"{folder} is damaged ({error}). Delete it and run the workflow to rebuild it."
        ) from None


def count_fall_backs(findings: Sequence[Found]) -> dict[str, int]:
    return {
        "photographs": len(findings),
        "no_disc": sum(not found.disc["found"] for found in findings),
        "no_fovea": sum(not found.fovea["found"] for found in findings),
        "no_lesion": sum(not len(found.lesions) for found in findings),
        "no_region": sum(len(found.lesions) < FEWEST_FOR_REGIONS for found in findings),
    }
