import random
import shutil
import zipfile
from types import SimpleNamespace

import pytest

from fundusgraph.core.errors import DataError
from fundusgraph.data.download import obtain
from fundusgraph.study.dataset_specs import ICDR, DatasetSpec
from fundusgraph.study.sources import Source
from tests.servers import PAGE, cut, tree, zipped

FILES = {"top/labels.csv": b"image,grade\n", "top/a & b/1.jpg": random.Random(0).randbytes(50_000)}
UNPACKED = {f"release/{name}": content for name, content in FILES.items()}
ARCHIVE = zipped({**FILES, "__MACOSX/top/._labels.csv": b"litter"})
PARTS = cut("set.zip", ARCHIVE, 10)
TOKEN = "s3cret-token"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "root/Set"


def dataset(*others, **source):
    release = Source(
        "release", "labels.csv", obtain="Apply at example.org.", alone=not others, **source
    )
    return DatasetSpec("set", "Set", "any", 1, ICDR, sources=(release, *others))


def place(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return files


def test_a_web_page_is_named_and_not_cached_and_a_retry_works(server, folder):
    server.routes["/set"], server.faults[:] = ARCHIVE, ["page"]
    spec = dataset(url=f"{server.url}/set", archive="set.zip")
    with pytest.raises(DataError, match=rf"(?s)a web page.*by hand.*Put set\.zip.* in {folder}"):
        obtain(spec, folder)
    assert list(folder.parent.iterdir()) == []
    obtain(spec, folder)
    assert tree(folder.parent) == {f"Set/{name}": content for name, content in UNPACKED.items()}


def test_two_versions_of_an_archive_are_never_unpacked_as_one(server, folder):
    old, new = ({**FILES, "top/2.jpg": random.Random(n).randbytes(2**21)} for n in (1, 2))
    server.routes["/set"], server.faults[:] = zipped(old), ["cut", 503]
    spec = dataset(url=f"{server.url}/set")
    with pytest.raises(DataError, match="goes on from"):
        obtain(spec, folder)
    server.routes["/set"] = zipped(new)
    with pytest.raises(DataError, match="damaged"):
        obtain(spec, folder)
    assert list(folder.parent.iterdir()) == []
    obtain(spec, folder)
    assert tree(folder / "release") == new


def test_data_that_is_there_is_not_downloaded_or_touched_and_brings_no_optional_part(
    server, folder
):
    before = place(folder, {"LABELS.CSV": b"mine", "set.zip": ARCHIVE})
    extra = Source("masks", "masks", "masks.zip", url=server.url, optional=True, alone=False)
    obtain(dataset(extra, url=server.url), folder)
    assert (tree(folder), server.seen) == (before, [])


def test_an_optional_part_comes_first_with_a_needed_one(server, folder):
    server.routes.update({"/set": ARCHIVE, "/masks": zipped({"masks/1.tif": b"1"})})
    extra = Source(
        "extra", "masks", "masks.zip", url=f"{server.url}/masks", optional=True, alone=False
    )
    obtain(dataset(extra, url=f"{server.url}/set"), folder)
    assert [path for path, _ in server.seen] == ["/masks", "/set"]
    assert tree(folder) == {**UNPACKED, "extra/masks/1.tif": b"1"}


@pytest.mark.parametrize(
    "source", [{}, {"url": "http://127.0.0.1:9/"}], ids=["form", "switched off"]
)
def test_what_cannot_be_fetched_says_where_to_apply_and_where_to_put_it(server, folder, source):
    with pytest.raises(DataError, match=rf"Apply at example\.org\. Put the archive.* in {folder}"):
        obtain(dataset(**source), folder, download=False)
    assert server.seen == []


@pytest.mark.parametrize(
    "files",
    [
        {"Set (1).ZIP": ARCHIVE},
        PARTS,
        {**PARTS, "set.zip": ARCHIVE},
        {
            **{name: part for name, part in PARTS.items() if name != "set.zip.004"},
            "set-20260101T000000Z-001.zip": zipped({"set/set.zip.004": PARTS["set.zip.004"]}),
        },
        {"drive-download-001.zip": zipped({**PARTS, "README.md": b""})},
        {"outer.zip": zipped({"set.zip": ARCHIVE})},
        {f"Set-00{n}.zip": zipped({name: FILES[name]}) for n, name in enumerate(FILES)},
        {"set.zip": ARCHIVE, "set (1).zip": ARCHIVE},
        {"set.zip": zipped({"top\\": b"", **{k.replace("/", "\\"): v for k, v in FILES.items()}})},
    ],
    ids=[
        "whole",
        "ten parts",
        "joined too",
        "one wrapped",
        "all wrapped",
        "zip in zip",
        "slices",
        "twice",
        "Windows",
    ],
)
def test_archives_placed_by_hand_are_unpacked_and_kept(folder, files):
    place(folder, files)
    obtain(dataset(archive="set.zip"), folder)
    assert tree(folder) == {**files, **UNPACKED}


def test_an_archive_is_found_by_name_beside_the_folder(folder):
    place(folder.parent, {"A.%20Set.zip": ARCHIVE, "A. Set of mine.zip": b""})
    obtain(dataset(archive="A. Set.zip"), folder)
    assert tree(folder) == UNPACKED


def test_archives_that_disagree_each_get_a_folder(folder):
    place(folder, {"batch 1.zip": ARCHIVE, "batch 2.zip": zipped({"top/labels.csv": b"2"})})
    obtain(dataset(), folder)
    assert tree(folder / "release/batch 2") == {"top/labels.csv": b"2"}


@pytest.mark.parametrize("files", [FILES, {**FILES, "masks/1.tif": b"1"}], ids=["one", "both"])
def test_an_archive_is_known_by_its_content_and_causes_no_download(server, folder, files):
    place(folder, {"archive.zip": zipped(files)})
    extra = Source("extra", "masks", "masks.zip", url=server.url, optional=True, alone=False)
    obtain(dataset(extra, archive="set.zip", url=server.url), folder)
    assert (len(tree(folder)), server.seen) == (1 + len(files), [])


def test_an_optional_part_that_fails_is_said_and_stops_nothing(server, folder, capsys):
    server.routes["/set"] = ARCHIVE
    extra = Source("extra", "masks", url=f"{server.url}/gone", optional=True, alone=False)
    obtain(dataset(extra, url=f"{server.url}/set"), folder)
    assert tree(folder) == UNPACKED
    assert "HTTP 404" in capsys.readouterr().err


def test_data_in_another_folder_or_behind_a_dead_link_is_not_downloaded(server, folder):
    place(folder.parent / "publishers-name", {"labels.csv": b""})
    with pytest.raises(DataError, match=r"publishers-name/labels\.csv seems to be part of it"):
        obtain(dataset(url=server.url), folder)
    folder.symlink_to("unmounted")
    with pytest.raises(DataError, match="link to nowhere"):
        obtain(dataset(url=server.url), folder)
    assert server.seen == []


def without(name):
    return {key: part for key, part in PARTS.items() if key != name}


@pytest.mark.parametrize(
    ("files", "parts", "message"),
    [
        (without("set.zip.006"), None, r"without set\.zip\.006"),
        (without("set.zip.010"), 10, r"without set\.zip\.010"),
        (without("set.zip.010"), None, r"Is set\.zip\.010 missing"),
        ({**PARTS, "set.zip.003": PARTS["set.zip.003"][:99]}, 10, r"set\.zip\.003 again"),
        ({**PARTS, "set.zip.003": PAGE}, 10, r"set\.zip\.003 is a web page"),
        ({"set.zip": ARCHIVE[:9000] + b"?" + ARCHIVE[9001:]}, None, "damaged"),
        ({"set.zip": b""}, None, "damaged"),
        ({"set.zip": zipped({"other.csv": b""})}, None, r"does not hold labels\.csv"),
        ({"set.rar": b"Rar!"}, None, "Unpack it yourself"),
        *(
            ({"set.zip": zipped({**FILES, name: b""})}, None, "would write outside")
            for name in ("../escaped", "top/../../../escaped", "..\\escaped", "C:/escaped")
        ),
    ],
)
def test_a_bad_archive_is_named_and_leaves_nothing(folder, files, parts, message):
    place(folder, files)
    with pytest.raises(DataError, match=message):
        obtain(dataset(parts=parts), folder)
    assert tree(folder.parents[1]) == {
        f"root/Set/{name}": content for name, content in files.items()
    }
    assert len(list(folder.iterdir())) == len(files)


def test_an_absolute_path_is_refused_and_a_link_becomes_a_plain_file(folder, tmp_path):
    place(folder, {"set.zip": zipped({**FILES, str(tmp_path / "escaped"): b""})})
    with pytest.raises(DataError, match="would write outside"):
        obtain(dataset(), folder)
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    place(folder, {"set.zip": zipped({**FILES, link: str(tmp_path)})})
    obtain(dataset(), folder)
    assert (folder / "release/link").read_text() == str(tmp_path)


def test_an_archive_too_large_for_the_disk_is_refused_at_once(folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    place(folder, {"set.zip": ARCHIVE})
    with pytest.raises(DataError, match="Make room"):
        obtain(dataset(), folder)


def test_a_folder_in_the_way_is_not_overwritten(folder):
    place(folder, {"set.zip": ARCHIVE})
    mine = place(folder / "release", {"notes.txt": b"mine"})
    with pytest.raises(DataError, match="never overwritten"):
        obtain(dataset(), folder)
    assert tree(folder / "release") == mine


def test_google_drive_keeps_the_parts_that_came_before_its_quota_ran_out(server, folder):
    ids = {name: f"{'x' * 30}{name[-3:]}" for name in PARTS}
    links = (f'<a href="https://drive.google.com/file/d/{i}/view">{n}</a>' for n, i in ids.items())
    server.routes["folderview"] = f"<html><title>Set</title>{''.join(links)}</html>".encode()
    server.routes.update({ids[name]: part for name, part in PARTS.items()})
    server.routes[ids["set.zip.010"]] = PAGE
    spec = dataset(drive_folder="f" * 33, archive="set.zip", parts=10)
    with pytest.raises(DataError, match=r"(?s)quota.*Put the 10 parts of set\.zip"):
        obtain(spec, folder)
    assert not folder.exists()
    assert sorted(tree(folder.parent).values()) == sorted(without("set.zip.010").values())
    server.routes[ids["set.zip.010"]] = PARTS["set.zip.010"]
    obtain(spec, folder)
    assert tree(folder) == UNPACKED


@pytest.fixture
def kaggle(server, monkeypatch, tmp_path):
    monkeypatch.delenv("KAGGLE_API_TOKEN", raising=False)
    home = {"HOME": tmp_path, "KAGGLE_CONFIG_DIR": tmp_path}
    for name, value in {**home, "KAGGLE_USERNAME": "user", "KAGGLE_KEY": TOKEN}.items():
        monkeypatch.setenv(name, str(value))
    server.routes.update({"Download": f"{server.url}/stored.zip?signed", "/stored.zip": ARCHIVE})
    return server


@pytest.mark.parametrize("source", [{"kaggle_competition": "eyes"}, {"kaggle_dataset": "a/eyes"}])
def test_kaggles_client_fetches_with_the_users_token(kaggle, folder, source):
    obtain(dataset(**source), folder)
    assert tree(folder) == UNPACKED
    assert kaggle.seen[0][1]["Authorization"].startswith("Basic ")


@pytest.mark.parametrize(
    ("status", "message"),
    [(403, "rules at https://www.kaggle.com/competitions/eyes/rules"), (401, "API token")],
)
def test_kaggles_refusal_is_explained_without_the_token(kaggle, folder, capfd, status, message):
    kaggle.faults[:] = [status]
    with pytest.raises(DataError, match=message) as error:
        obtain(dataset(kaggle_competition="eyes"), folder)
    assert TOKEN not in f"{error.value}{capfd.readouterr()}"
    assert list(folder.parent.iterdir()) == []


def test_kaggle_without_a_token_says_how_to_get_one(kaggle, folder, monkeypatch):
    monkeypatch.delenv("KAGGLE_KEY")
    with pytest.raises(DataError, match="KAGGLE_API_TOKEN"):
        obtain(dataset(kaggle_competition="eyes"), folder)
