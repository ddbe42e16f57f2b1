"""Recognising a DICOM file, and reading whose eye it shows from its header."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydicom import FileDataset

BOTH_EYES = "both"

_SIDES = {
    **dict.fromkeys(("L", "OS", "LEFT"), "left"),
    **dict.fromkeys(("R", "OD", "RIGHT"), "right"),
    **dict.fromkeys(("B", "OU"), BOTH_EYES),
}
# A study that was imported later can carry the day of the import, so acquisition comes first.
_DATES = ("AcquisitionDateTime", "AcquisitionDate", "StudyDate", "SeriesDate", "ContentDate")
_DATE = re.compile(rb"\s*([12]\d{3})[-.]?(\d\d)[-.]?(\d\d)")
# What an anonymiser writes for everybody alike.
_PLACEHOLDER = re.compile(
    r"anon(ym[a-z]*)?|unknown|none|null|n/?a|no[ _]?id|patient([ _]?id)?|removed|[\W_0x]*",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Tags:
    """A DICOM photograph's PatientID, side and date. Each is empty if the file lacks it.

    `person` is a hash of the name and birth date that is valid only within this process. It tells
    apart two people with one id, and leaves nothing that could reach an output.
    """

    patient: str = ""
    eye: str = ""
    visit: str = ""
    person: int = field(default=0, repr=False, compare=False)


NO_TAGS = Tags()


def is_dicom(path: Path) -> bool:
    """Tell from a file's first bytes whether it is DICOM."""
    try:
        if not path.is_file():  # Opening a named pipe would wait for ever.
            return False
        with path.open("rb") as file:
            start = file.read(132)
    except (OSError, ValueError):  # Opening it as a picture says why.
        return False
    # Old files lack the preamble, and start with a tag of group 2 or 8.
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def read_tags(path: Path) -> Tags:
    """Read a DICOM file's `Tags`. Any other file, and a damaged header, gives `NO_TAGS`."""
    if not is_dicom(path):
        return NO_TAGS
    try:
        header = _read_header(path)
        patient = str(header.get("PatientID") or "").strip()
        sides = (_raw(header, tag).decode("latin-1") for tag in ("ImageLaterality", "Laterality"))
        dates = (_DATE.match(_raw(header, tag)) for tag in _DATES)
        return Tags(
            patient="" if _PLACEHOLDER.fullmatch(patient) else patient,
            eye=next((_SIDES[side] for side in map(str.upper, sides) if side in _SIDES), ""),
            visit=next((b"-".join(date.groups()).decode() for date in dates if date), ""),
            person=hash((_raw(header, "PatientName").upper(), _raw(header, "PatientBirthDate"))),
        )
    except Exception:  # pydicom has no one kind of error. Decoding the file reports the damage.
        return NO_TAGS


def is_dicom_document(path: Path) -> bool:
    """Tell whether a file is a kind of DICOM without pixels, such as a DICOMDIR or a report.

    A photograph that has lost its pixels does not count, so that it is reported as damaged.
    """
    if not is_dicom(path):
        return False
    try:
        header = _read_header(path)
        stated = header.file_meta.get("MediaStorageSOPClassUID"), header.get("SOPClassUID")
        kind = stated[0] or stated[1]
        # A damaged UID has no name, nor has a maker's private one. Only the latter comes twice.
        is_sound = kind.name != kind or stated[0] == stated[1]
        return bool(is_sound and len(header) and "Image" not in kind.name and "Rows" not in header)
    except Exception:
        return False


def _read_header(path: Path) -> "FileDataset":
    """Read a DICOM file up to its pixel data."""
    import pydicom  # Slow to import, and most datasets have no use for it.

    return pydicom.dcmread(path, defer_size="1 MB", stop_before_pixels=True, force=True)


def _raw(header: "FileDataset", keyword: str) -> bytes:
    """Return a tag's undecoded value. pydicom would quote a malformed name or date in a warning."""
    value = getattr(header.get_item(keyword), "value", None)
    return value.strip(b" \0^") if isinstance(value, bytes) else b""
