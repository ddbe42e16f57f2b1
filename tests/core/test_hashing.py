from fundusgraph.core.hashing import digest, source_fingerprint


def test_spelling_does_not_change_a_digest_but_values_do():
    assert digest({"a": 30, "b": (1, 2)}) == digest({"b": [1, 2], "a": 30.0})
    assert digest({"a": 30}) != digest({"a": 30.5})


def test_a_fingerprint_follows_a_models_imports_and_no_other_file(tmp_path, monkeypatch):
    def fingerprint():
        return source_fingerprint.__wrapped__("mine.net:Net")

    monkeypatch.chdir(tmp_path)
    assert fingerprint() is None
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/net.py").write_text("from . import parts\nraise SystemExit\n")
    (tmp_path / "mine/parts.py").write_text("WIDTH = 1\n")
    before = fingerprint()
    (tmp_path / "mine/unrelated.py").write_text("x = 1\n")
    assert fingerprint() == before
    (tmp_path / "mine/parts.py").write_text("WIDTH = 2\n")
    assert fingerprint() != before
