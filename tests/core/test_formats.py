import pytest

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import Format

THING = Format("thing", 2, ("body.csv",))


def test_a_record_names_its_format_and_version(tmp_path):
    THING.write(tmp_path, {"a": 1})
    assert THING.read(tmp_path) == {"format": "fundusgraph/thing", "format_version": 2, "a": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no thing.json"),
        ('{"format": "fundusg', "damaged"),
        ("[]", "not a fundusgraph thing"),
        ('{"format": "fundusgraph/thing", "format_version": 3}', "version 3.*Upgrade"),
    ],
)
def test_an_unusable_record_is_explained(tmp_path, content, message):
    if content:
        (tmp_path / "thing.json").write_text(content)
    with pytest.raises(FormatError, match=message):
        THING.read(tmp_path)


def test_a_folder_is_current_only_if_whole_and_from_the_same_inputs(tmp_path):
    THING.write(tmp_path, {"checksum": "a"})
    assert not THING.is_current(tmp_path, "a")
    (tmp_path / "body.csv").touch()
    assert THING.is_current(tmp_path, "a")
    assert not THING.is_current(tmp_path, "b")
