import numpy as np
import pytest
import yaml

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.documents import merge, read_yaml
from fundusgraph.study.published import load_paper, published_files

MVGFDR, PARAGRAPH = published_files()
TEST_EYES = np.array([1334, 447, 183, 148, 39])


def test_each_accuracy_follows_from_its_sensitivities_or_has_a_note_with_the_one_that_does():
    tables = load_paper(MVGFDR).tables
    for by_grade, overall in ((1, 2), (3, 4)):
        table = tables[f"mvgfdr_table{overall}"]
        for row, figures in tables[f"mvgfdr_table{by_grade}"].printed["mfiddr"].items():
            implied = np.average(figures[1::3], weights=TEST_EYES)
            notes = [note.text for note in table.notes if note.concerns("mfiddr", row, "accuracy")]
            if notes:
                assert f"{implied:.2f}" in notes[0]
            elif row != "etmc":  # Its grade 4 has a note of its own.
                assert table.printed["mfiddr"][row][0] == pytest.approx(implied, abs=0.06), row


def test_a_file_of_the_users_takes_the_place_of_the_shipped_one_of_its_name(tmp_path):
    (tmp_path / "published").mkdir()
    (own := tmp_path / "published/paragraph.yaml").touch()
    assert published_files(tmp_path) == [MVGFDR, own]


def table(**changes):
    return {"tables": {"paragraph_table2": changes}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split": 5}, "unknown key 'split'"),
        (table(columns=["qkw"]), "'qkw' is not a metric's key"),
        (table(printed={"ddr": {"paragraph": [1, 2]}}), "2 figures for 1 columns"),
        (table(printed={"ddr": {"paragrph": [1]}}), "unknown method 'paragrph'"),
        (table(notes=[{"text": "Odd.", "rows": ["green"]}]), "concerns no figure"),
        ({"claims": {"priors": {"dataset": "aptos"}}}, "claim 'priors': unknown dataset"),
        ({"claims": {"new": {"text": "It is good."}}}, "'rivals' is a required"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, changes, message):
    path = tmp_path / "paper.yaml"
    path.write_text(yaml.safe_dump(merge(read_yaml(PARAGRAPH), changes)))
    with pytest.raises(ConfigError, match=message) as raised:
        load_paper(path)
    assert str(path) in str(raised.value)
