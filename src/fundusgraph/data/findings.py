"""Findings: the optic disc, fovea and lesions that the segmenters detect in each photograph.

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
from fundusgraph.core.formats import FINDINGS, StrPath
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
class Detections:
    """One photograph's detections: a `LANDMARK` for disc and for fovea, and `LESION` records."""

    disc: Rows
    fovea: Rows
    lesions: Rows


def landmark(
    position: Sequence[float] | None = None, diameter: float = 0.0, confidence: float = 0.0
) -> Rows:
    """Build a `LANDMARK` record. Without a position, the landmark is marked as not found."""
    found = position is not None
    return np.array((found, position if found else (0, 0), diameter, confidence), LANDMARK)


NOTHING = Detections(landmark(), landmark(), np.zeros(0, LESION))


def save_findings(
    folder: Path,
    findings: Mapping[str, Detections],
    record: Mapping[str, Any],
    masks: PackedMasks | None = None,
) -> None:
    """Write a findings folder. `findings` is keyed by the checksum of each photograph's file."""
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


def load_findings(folder: StrPath) -> dict[str, Detections]:
    """Load each photograph's detections, keyed by the SHA-256 of its file.

    Args:
        folder: The folder that holds findings.json.

    Example:
        findings = load_findings("results/open/data/findings/FINDINGS_ID")
        lesion_counts = [len(detections.lesions) for detections in findings.values()]
    """
    folder = Path(folder)
    FINDINGS.read(folder)
    try:
        with np.load(folder / "findings.npz") as stored:
            lesions = np.split(stored["lesions"], np.cumsum(stored["counts"])[:-1])
            rows = zip(stored["sha256"], stored["disc"], stored["fovea"], lesions, strict=True)
            return {key.decode(): Detections(*map(np.asarray, parts)) for key, *parts in rows}
    except (BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
        raise FormatError(
            f"{folder} is damaged ({error}). Delete it and run the workflow to rebuild it."
        ) from None


def count_fall_backs(findings: Sequence[Detections]) -> dict[str, int]:
    """Count the photographs without a disc, a fovea, lesions, or enough lesions for regions."""
    return {
        "photographs": len(findings),
        "no_disc": sum(not found.disc["found"] for found in findings),
        "no_fovea": sum(not found.fovea["found"] for found in findings),
        "no_lesion": sum(not len(found.lesions) for found in findings),
        "no_region": sum(len(found.lesions) < FEWEST_FOR_REGIONS for found in findings),
    }
