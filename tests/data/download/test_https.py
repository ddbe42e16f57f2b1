import hashlib
import random

import pytest

from fundusgraph import __version__
from fundusgraph.core.errors import DataError
from fundusgraph.data.download.https import fetch
from tests.servers import tree

CONTENT = b"PK" + random.Random(0).randbytes(2**21 - 2)
MD5 = f"md5:{hashlib.md5(CONTENT).hexdigest()}"


@pytest.fixture
def get(server, tmp_path):
    server.routes["/data"] = CONTENT

    def run(*faults, **expected):
        server.faults[:] = faults
        fetch(f"{server.url}/data?signature=SECRET", tmp_path / "data.zip", **expected)
        assert tree(tmp_path) == {"data.zip": server.routes["/data"]}

    return run


def ranges(server):
    return [headers["Range"] for _, headers in server.seen]


def test_broken_connections_resume_for_as_long_as_they_get_further(get, server):
    get("cut", "cut", 503, "cut", size=len(CONTENT), checksum=MD5)
    halves = [f"bytes={2**21 - 2**power}-" for power in (20, 19, 19, 18)]
    assert ranges(server) == [None, *halves]


def test_a_later_call_goes_on_from_a_failed_one(get, server, tmp_path, capsys):
    with pytest.raises(DataError, match=r"HTTP 503.*goes on from") as error:
        get("cut", 503, 503)
    assert "SECRET" not in f"{error.value}{capsys.readouterr()}"
    assert not (tmp_path / "data.zip").exists()
    get(checksum=MD5)
    assert ranges(server)[-1] == f"bytes={2**20}-"


def test_every_request_names_this_program(get, server):
    get("cut")
    assert [sent["User-Agent"] for _, sent in server.seen] == [f"fundusgraph/{__version__}"] * 2


def test_a_server_without_ranges_starts_again(get):
    get("cut", "no ranges")


def test_two_versions_of_a_file_are_not_spliced(get, server):
    with pytest.raises(DataError):
        get("cut", 503, 503)
    server.routes["/data"] = CONTENT[::-1]
    get()


@pytest.mark.parametrize("extra", [b"", b"too much"])
def test_a_partial_file_that_is_whole_or_too_long(get, tmp_path, extra):
    (tmp_path / "data.zip.part").write_bytes(CONTENT + extra)
    get()


@pytest.mark.parametrize(
    ("faults", "expected", "message"),
    [
        ([], {"checksum": f"sha256:{'0' * 64}"}, "its sha256 checksum is"),
        ([], {"size": 5}, "2,097,152 bytes instead of 5"),
        ([404], {}, "HTTP 404. The file may have moved"),
        ([403], {}, r"refused the download \(HTTP 403\).*in a browser"),
        (["page"], {}, "web page"),
    ],
)
def test_a_wrong_answer_is_named_and_not_kept(get, server, tmp_path, faults, expected, message):
    with pytest.raises(DataError, match=message):
        get(*faults, **expected)
    assert (tree(tmp_path), len(server.seen)) == ({}, 1)
