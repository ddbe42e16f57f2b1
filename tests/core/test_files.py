import pytest

from fundusgraph.core.files import atomic_file, atomic_folder


def fail_within(block):
    with block as partial:
        (partial / "a" if partial.is_dir() else partial).write_text("half")
        raise OSError("disk full")


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        fail_within(atomic_file(tmp_path / "f"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"f": "old"}


def test_a_failed_write_keeps_the_old_folder_and_leaves_nothing_else(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        fail_within(atomic_folder(tmp_path / "d"))
    assert list(tmp_path.iterdir()) == [tmp_path / "d"]
    assert (tmp_path / "d/a").read_text() == "old"


def test_a_folder_is_replaced_whole_despite_what_a_killed_attempt_left(tmp_path):
    for name in ("d", ".d.partial", ".d.replaced"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "old").touch()
    with atomic_folder(tmp_path / "d") as partial:
        (partial / "new").touch()
        assert (tmp_path / "d/old").exists()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "d", tmp_path / "d/new"]
