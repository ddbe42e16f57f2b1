import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.cli import main
from fundusgraph.core.errors import ConfigError
from fundusgraph.study.overrides import as_assignments, parse_assignments
from fundusgraph.study.provenance import command_for
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import Project


def test_the_text_that_snakemake_hands_over_becomes_numbers_and_switches():
    given = {
        "learning_rate": "1e-3",
        "stop_after": "null",
        "milestones": ["2", "4"],
        "augmentation": {"rotation": "0", "flip": "False"},
        "backbone.name": "resnet50",
        "rows": "mvgfdr",
    }
    assert Settings.load(given).recipe == {
        "learning_rate": 0.001,
        "stop_after": None,
        "milestones": [2, 4],
        "augmentation": {"rotation": 0, "flip": False},
        "backbone": {"name": "resnet50"},
    }


@given(
    rate=st.floats(1e-12, 1e20),
    milestones=st.lists(st.integers(1, 99), unique=True, max_size=3),
    name=st.text("a-_ '\"#:,{}$é\\", max_size=8).map("w{}.pt".format),
)
def test_a_job_reads_the_overrides_that_the_workflow_read(rate, milestones, name):
    recipe = {"learning_rate": rate, "milestones": milestones, "backbone": {"weights": name}}
    assert parse_assignments(as_assignments(recipe)) == recipe


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"learning_rat": 0.1}, "Did you mean 'learning_rate'"),
        ({"lr": 0.1}, "Did you mean 'learning_rate'"),
        ({"rotation": 0}, 'write augmentation="{rotation: VALUE}"'),
        ({"augmentation": {"rotaton": "0"}}, "Did you mean 'rotation'"),
        ({"backbone": "resnet50"}, "as in {name: resnet50}"),
        ({"epochs": 0}, "epochs: 0 is less than"),
        ({"learning_rate": "nan"}, "learning_rate: nan is not"),
        ({"split": 1}, "Did you mean 'splits'"),
        ({"epochs": 1, "keep": "true"}, "keep=true cannot go with epochs"),
    ],
)
def test_a_wrong_override_is_refused_with_a_cure(given, message):
    with pytest.raises(ConfigError, match=message):
        Settings.load(given)


@pytest.mark.parametrize(
    ("text", "message"),
    [("epochs", "gives no value"), ("milestones=[1,", "not valid YAML"), ("rows=a", "key 'rows'")],
)
def test_a_wrong_assignment_is_refused(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_assignments([text])


def test_the_command_line_is_the_last_layer_that_the_recipe_command_shows(capsys):
    options = ["--set", "learning_rate=1e-5", "--set", "augmentation.rotation=5"]
    assert main(["recipe", "etmc", "--study", "demo", *options]) == 0
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert lines >= {
        "learning_rate: 1e-05 # the command line",
        "augmentation.rotation: 5 # the command line",
        "epochs: 8 # recipes.compared in demo.yaml",
    }


def test_an_override_gives_the_runs_of_a_study_file_with_that_value(tmp_path):
    project = Project(tmp_path).write_study()
    usual, overridden = project.study(), project.study(epochs=3)
    assert project.study(epochs=2).runs.keys() == usual.runs.keys()
    written = project.write_study(recipes={"default": {"epochs": 3}}).study()
    assert overridden.runs.keys() == written.runs.keys()
    assert overridden.runs.keys().isdisjoint(usual.runs)


def test_the_report_s_command_has_the_overrides_but_no_folder(tmp_path):
    study = Project(tmp_path).write_study().study(epochs=3, backbone={"weights": "/home/ann/a.pt"})
    assert command_for(study, "main").endswith("""epochs=3 'backbone={"weights": "a.pt"}'""")


def test_an_overridden_recipe_never_replaces_the_shipped_models(tmp_path):
    settings = {"study": "ready", "results": str(tmp_path)}
    assert load_study(Settings.load(settings)).shipment
    assert not load_study(Settings.load({**settings, "epochs": 1})).shipment
