"""What git tracks under results/reference is whole and small, and names no eye and no machine."""

import re
import socket

import numpy as np

from fundusgraph.core.csvfile import read_csv
from tests.helpers import REPOSITORY

REFERENCE = REPOSITORY / "results/reference"
FILES = sorted(path for path in REFERENCE.rglob("*") if path.is_file())
# DeepDRiD's and IDRiD's names for photographs and eyes, any picture's file, and absolute paths.
PRIVATE = re.compile(
    r"\b\d+_(?:[lr][12]|left|right)\b|IDRiD_\d+|\w\.(?:jpe?g|tiff?|dcm)\b"
    r"|(?<![\w./<:])/(?:home|Users|tmp|work|mnt|scratch|root|data|var)/|\b[A-Z]:\\\\",
)
# The records' checksums of a whole dataset, model or set of predictions.
AGGREGATE = re.compile(
    r'"(?:checksum|dataset_checksum|weights_sha256|predictions|files)": "[0-9a-f]{64}"'
)


def texts():
    """Less the figures that a report embeds, whose base64 can spell anything."""
    readable = (path for path in FILES if path.suffix not in (".npz", ".png", ".pdf"))
    return {path: re.sub(r"base64,[\w+/=]+", "", path.read_text()) for path in readable}


def test_it_takes_at_most_ten_megabytes():
    assert 0 < sum(path.stat().st_size for path in FILES) <= 10_000_000


def test_every_row_of_an_archived_study_was_run():
    for table in REFERENCE.glob("*/tables/*.csv"):
        assert [row["model"] for row in read_csv(table) if row["splits"] == "0"] == [], table
        assert "not run" not in table.with_suffix(".md").read_text().lower(), table
    for record in REFERENCE.glob("*/archive.json"):
        assert list(record.parent.glob("tables/*.csv")), "Run `fundusgraph rebuild --update`."


def test_no_text_names_a_photograph_a_path_or_this_host():
    host = re.compile(rf'"{re.escape(socket.gethostname())}"')
    for path, text in texts().items():
        assert PRIVATE.findall(text) + host.findall(text) == [], path


def test_no_record_holds_the_checksum_of_a_photograph():
    for path, text in texts().items():
        if path.suffix == ".json" and path.parent != REFERENCE:
            assert re.findall(r"[0-9a-f]{64}", AGGREGATE.sub("", text)) == [], path


def test_the_arrays_hold_only_numbers():
    for path in REFERENCE.rglob("*.npz"):
        with np.load(path) as arrays:
            assert {arrays[name].dtype.kind for name in arrays} <= set("fiub"), path


def test_the_pattern_finds_ids_and_paths():
    for text in ("12_l1", "12_left", "IDRiD_001", "a.jpg", '"/tmp/run"', r"C:\\data"):
        assert PRIVATE.search(text), text
