import hashlib
import random

import pytest

from fundusgraph import __version__
from fundusgraph.core.errors import DataError
from fundusgraph.data.download.clients import RETRIES, fetch_url
from tests.servers import tree

CONTENT = b"PK" + random.Random(0).randbytes(2**22 - 2)
MD5 = f"md5:{hashlib.md5(CONTENT).hexdigest()}"


@pytest.fixture
def get(server, tmp_path):
    server.routes["/data"] = CONTENT

    def run(*faults, **expected):
        server.faults[:] = faults
        fetch_url(f"{server.url}/data?signature=SECRET", tmp_path / "data.zip", **expected)
        assert tree(tmp_path) == {"data.zip": server.routes["/data"]}

    return run


def ranges(server):
    return [headers["Range"] for _, headers in server.seen]


def test_a_broken_connection_is_resumed(get, server):
    get("cut", "cut", size=len(CONTENT), checksum=MD5)
    assert ranges(server) == [None, f"bytes={2**21}-", f"bytes={2**21 + 2**20}-"]


@pytest.mark.parametrize("faults", [["cut", 503], ["cut"] * (RETRIES + 1)])
def test_a_later_call_goes_on_from_a_failed_one(get, server, tmp_path, capsys, faults):
    with pytest.raises(DataError, match="goes on from") as error:
        get(*faults)
    assert "SECRET" not in f"{error.value}{capsys.readouterr()}"
    assert not (tmp_path / "data.zip").exists()
    (partial,) = tree(tmp_path).values()
    get(checksum=MD5)
    assert len(partial) >= 2**21
    assert ranges(server)[-1] == f"bytes={len(partial)}-"


def test_every_request_names_this_program(get, server):
    get("cut")
    assert [sent["User-Agent"] for _, sent in server.seen] == [f"fundusgraph/{__version__}"] * 2


def test_a_server_that_cannot_resume_adds_nothing_and_the_cure_works(get, tmp_path):
    with pytest.raises(DataError, match=f"cannot resume, delete {tmp_path}"):
        get("cut", "no ranges")
    (partial,) = tmp_path.iterdir()
    assert partial.read_bytes() == CONTENT[: 2**21]
    partial.unlink()
    get()


@pytest.mark.parametrize(
    ("faults", "expected", "message"),
    [
        ([], {"checksum": f"sha256:{'0' * 64}"}, "its sha256 checksum is"),
        ([], {"size": 5}, "4,194,304 bytes instead of 5"),
        ([404], {}, "HTTP 404. The file may have moved"),
        ([403], {}, "HTTP 403.*in a browser"),
        ([503], {}, "HTTP 503. Try again later"),
    ],
)
def test_a_wrong_answer_is_named_and_not_kept(get, server, tmp_path, faults, expected, message):
    with pytest.raises(DataError, match=message):
        get(*faults, **expected)
    assert (tree(tmp_path), len(server.seen)) == ({}, 1)
