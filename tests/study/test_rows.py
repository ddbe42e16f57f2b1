"""How a model's entry becomes a row: its recipe, splits, label and sweeps."""

import pytest

from fundusgraph.core.errors import ConfigError
from tests.helpers import Project

SWEEP = {"grid": {"eta": [0.9, 0.5], "alpha": [0.1, 0.3]}, "metric": "qwk", "splits": 1}


def table(tmp_path, *rows, settings=None, **changes):
    project = Project(tmp_path).write_study(tables={"main": {"rows": list(rows)}}, **changes)
    return project.study(**settings or {}).tables["main"].rows


def test_a_methods_backbone_takes_none_of_the_studys_options(tmp_path):
    (row,) = table(tmp_path, "swin_b")
    recipe = row.runs[1][0].recipe
    assert (recipe.backbone.weights, recipe.backbone.options) == ("pretrained", {})
    assert (recipe.epochs, recipe.preparation.size, row.label) == (2, 32, "Swin-B")


def test_a_run_without_its_methods_weights_says_so(tmp_path):
    bare = {"method_recipe": {"backbone": {"weights": "random"}}}
    swin, retfound = table(
        tmp_path, "swin_b", "retfound", models={"swin_b": bare, "retfound": bare}
    )
    assert swin.label == "Swin-B (no pretraining)"
    assert "RETFound" not in retfound.label


def test_a_studys_own_model_is_untouched_by_a_method_of_the_same_name(tmp_path):
    own, plain = table(
        tmp_path, "resnet50", "backbone", models={"resnet50": {"extends": "backbone"}}
    )
    assert own.runs == plain.runs
    assert own.label == "resnet50"


def test_a_model_may_take_fewer_splits(tmp_path):
    models = {"view_concat": {"splits": 1}}
    few, ours = table(tmp_path, "view_concat", "mvgfdr", models=models)
    assert (list(few.runs), list(ours.runs)) == ([1], [1, 2])
    few, _ = table(tmp_path, "view_concat", "mvgfdr", models=models, settings={"splits": 2})
    assert (few.runs, few.not_run) == ({}, "it has none of the splits that were asked for")


def test_a_sweep_has_a_row_for_each_point_and_shares_the_models_own_run(tmp_path):
    project = Project(tmp_path).write_study(figures={"map": {"sweeps": [SWEEP]}})
    figure = project.study().figures["map"]
    runs = [run for row in figure.sweeps[0].rows for (run,) in row.runs.values()]
    points = [(run.model.settings["eta"], run.model.settings["alpha"]) for run in runs]
    assert points == [(0.5, 0.1), (0.5, 0.3), (0.9, 0.1), (0.9, 0.3)]
    assert runs[1].id == figure.rows[0].runs[1][0].id
    assert len(project.study(rows="mvgfdr").runs) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tables": {"main": {"columns": ["f1_5"]}}}, "has the grades 0 to 4"),
        ({"tables": {"main": {"columns": ["acuracy"]}}}, "Did you mean 'accuracy'"),
        ({"tables": {"main": {"proposed": "mvgfd"}}}, "Did you mean 'mvgfdr'"),
        ({"figures": {"map": {"kind": "high_nodes", "rows": ["backbone"]}}}, "Name an MVGFDR row"),
        ({"figures": {"map": {"kind": "bands", "sweeps": [SWEEP]}}}, "'sweeps' has no effect"),
        (
            {
                "figures": {
                    "map": {"sweeps": [{**SWEEP, "grid": {"etta": [1, 2], "alpha": [1, 2]}}]}
                }
            },
            "Did you mean 'eta'",
        ),
        ({"models": {"mvgfdr": {"lesion_masks": True}}}, "Name its 'segmenters'"),
    ],
)
def test_a_wrong_entry_is_named_with_its_cure(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        Project(tmp_path).write_study(**changes).study()


def test_a_replaced_method_lends_nothing_to_those_that_extend_it(tmp_path):
    names = ("lfmvdr", "etmc", "mvgfdr_no1")
    models = {
        "mvcinn": {"predictions": "a.csv"},
        "mvgfdr": {"predictions": "b.csv"},
        "tmc": {"extends": "backbone"},
    }
    assert table(tmp_path, *names, models=models) == table(tmp_path, *names)


def test_the_studys_weights_serve_a_method_on_the_same_backbone(tmp_path):
    backbone = {"name": "pvt_medium", "weights": "mine.pth"}
    same, other = table(tmp_path, "pvt_m", "pvt_l", recipes={"default": {"backbone": backbone}})
    weights = [row.runs[1][0].recipe.backbone.weights for row in (same, other)]
    assert weights == ["mine.pth", "pretrained"]
