import pytest

from fundusgraph.cli import main
from fundusgraph.core.errors import ConfigError
from fundusgraph.stages import planned_items
from tests.helpers import Project

RATES = {"learning_rate": [1e-3, 1e-2]}
OWN = {"model": "mine:Net", "settings": {"momentum": 0.5}}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def swept(project, sweep, row="mvgfdr", entry=(), **changes):
    models = {row: {**dict(entry), "sweep": sweep}, **changes.pop("models", {})}
    tables = {"main": {"rows": [row], **changes.pop("table", {})}}
    return project.write_study(models=models, tables=tables, figures={"map": None}, **changes)


def test_a_candidate_has_the_id_of_the_ordinary_run_with_its_settings(project):
    study = swept(project, {**RATES, "eta": [0.5, 0.9], "augmentation": {"zoom": [0]}}).study()
    assert (len(study.trained), len(study.runs)) == (8, 2)
    recipe = {"learning_rate": 1e-2, "augmentation": {"zoom": 0}}
    plain = swept(project, None, entry={"settings": {"eta": 0.9}}, recipes={"default": recipe})
    last = [run.candidates[-1].id for run in study.runs.values()]
    assert last == list(plain.study().trained)


def test_only_tuned_runs_are_predicted_and_every_candidate_has_its_cache(project):
    items = planned_items(swept(project, {"preparation.size": [32, 48, 64]}).study())
    assert [run.kind for run in items["predict"].values()] == ["tuned"] * 2
    assert len(items["train"]) == 6
    assert [cache.preparation.size for cache in items["cache"].values()] == [32, 48, 64]


def test_the_command_line_fixes_a_swept_key(project):
    study = swept(project, {**RATES, "eta": [0.5, 0.9]}).study(learning_rate=0.5, splits=1)
    tried = [
        (run.recipe.learning_rate, run.model.settings["eta"]) for run in study.trained.values()
    ]
    assert tried == [(0.5, 0.5), (0.5, 0.9)]


def test_a_variant_does_not_inherit_a_sweep_that_would_undo_it(project):
    sweep = {"reconstructor": ["cvr", "gcr"]}
    study = swept(project, sweep, table={"rows": ["mvgfdr_no2"]}).study()
    assert {run.model.settings["reconstructor"] for run in study.trained.values()} == {"none"}


def test_the_view_is_chosen_together_with_the_settings(project):
    (run,) = swept(project, RATES, "single_view").study(splits=1).runs.values()
    tried = [(each.recipe.learning_rate, each.views) for each in run.candidates]
    assert tried == [(1e-3, (0,)), (1e-3, (1,)), (1e-2, (0,)), (1e-2, (1,))]


def test_a_prefix_says_whose_key_is_swept(project):
    sweep = {"recipe.momentum": [0.1], "settings.momentum": [0.2], "dropout": [0.3]}
    (run,) = swept(project, sweep, "mine", OWN).study(splits=1).trained.values()
    assert (run.recipe.momentum, run.model.settings) == (0.1, {"momentum": 0.2, "dropout": 0.3})


@pytest.mark.parametrize(
    ("sweep", "row", "message"),
    [
        ({"learning_rat": [1]}, "mine", "Did you mean 'learning_rate'"),
        ({"rotation": [1]}, "mine", "Did you mean 'augmentation.rotation'"),
        ({"momentum": [0.1]}, "mine", "Write recipe.momentum or settings.momentum"),
        ({"nodse": [4]}, "mvgfdr", "Did you mean 'nodes'"),
        ({"eta": [0.5, 7]}, "mvgfdr", "7 is greater than"),
        ({"epochs": [1, 0]}, "mvgfdr", "0 is less than"),
        ({"epochs": 3}, "mvgfdr", "no list of values"),
        ({"epochs": []}, "mvgfdr", "no list of values"),
        ([1, 2], "mvgfdr", "a list of values for each key"),
        ({"mixup": [0, 0.0]}, "mvgfdr", "the same run"),
        ({"epochs": [1], "recipe.epochs": [2]}, "mvgfdr", "swept twice"),
        ({f"w{n}": list(range(10)) for n in range(12)}, "mine", "1,000,000,000,000 combinations"),
    ],
)
def test_a_wrong_sweep_is_refused_on_loading(project, sweep, row, message):
    with pytest.raises(ConfigError, match=message):
        swept(project, sweep, row, OWN if row == "mine" else {}).study()


def test_a_sweep_needs_validation_data(project):
    swept(project, RATES, datasets={"phantom": {"split": {"validation_fraction": 0}}})
    with pytest.raises(ConfigError, match="chooses on validation data"):
        project.study()


def test_the_recipe_command_shows_what_is_swept(project, capsys):
    assert main(["recipe", "mvgfdr", "--study", swept(project, RATES).settings["study"]]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "learning_rate: [0.001, 0.01] # the model's sweep" in printed
