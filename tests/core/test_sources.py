import pytest

from fundusgraph.core.sources import code_fingerprint

FILES = {
    "own/__init__.py": "SEED = 0\n",
    "own/net.py": "import numpy\nimport tools\nfrom . import parts\nraise SystemExit\n",
    "own/parts.py": 'def width():\n    """Of a layer."""\n    return 1\n',
    "own/unrelated.py": "x = 0\n",
    "tools.py": "import importlib\nimportlib.import_module('deep')\n",
    "deep.py": "SCALE = 0\n",
}


@pytest.mark.parametrize(
    ("name", "old", "new", "changes"),
    [
        ("own/parts.py", "1", "2", True),
        ("own/parts.py", "1", "1.0", True),
        ("own/parts.py", "return 1", "return (", True),
        ("own/__init__.py", "0", "None", True),
        ("deep.py", "0", "''", True),
        ("own/parts.py", "return 1", "return (\n1)  # One.\n\n", False),
        ("own/parts.py", "a layer", "the head", False),
        ("own/unrelated.py", "0", "1", False),
    ],
)
def test_a_fingerprint_follows_the_local_code_that_a_model_imports(
    tmp_path, monkeypatch, name, old, new, changes
):
    monkeypatch.chdir(tmp_path)
    assert code_fingerprint("own.net:Net") is None
    (tmp_path / "own").mkdir()
    for file, source in FILES.items():
        (tmp_path / file).write_text(source)
    before = code_fingerprint("own.net:Net")
    (tmp_path / name).write_text(FILES[name].replace(old, new))
    assert (code_fingerprint("own.net:Net") != before) == changes
