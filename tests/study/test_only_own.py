import pytest

from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

MINE = "tables: {mine: {dataset: phantom, rows: [view_concat], columns: [qwk]}}"


@pytest.fixture
def load(tmp_path):
    def study(text, name="mine.yaml", **settings):
        (path := tmp_path / name).write_text(text)
        return load_study(Settings.load({"study": str(path), "results": str(tmp_path), **settings}))

    return study


def test_a_study_that_adds_a_table_to_the_demo_runs_that_table_alone(load):
    study = load(f"extends: demo\n{MINE}")
    assert (list(study.tables), study.figures, study.title) == (["mine"], {}, "mine")
    assert (len(study.runs), study.segmenters, study.generators) == (2, {}, {})
    assert list(load("extends: mine.yaml\nsplits: 1", "child.yaml").tables) == ["mine"]


def test_the_demo_s_tables_can_still_be_asked_for(load):
    assert list(load(f"extends: demo\n{MINE}", tables="screening").tables) == ["screening"]
    assert len(load(f"extends: demo\nonly_own: false\n{MINE}").tables) == 14


def test_a_study_that_adds_no_table_runs_all_of_the_demo_s(load):
    assert (
        len(load("extends: demo\ntables: {screening: null, external: {caption: A}}").tables) == 12
    )


def test_the_tables_of_other_studies_are_inherited_unless_the_file_says_otherwise(load):
    assert len(load(f"extends: open_resnet\n{MINE}").tables) == 10
    assert list(load(f"extends: open_resnet\nonly_own: true\n{MINE}").tables) == ["mine"]
