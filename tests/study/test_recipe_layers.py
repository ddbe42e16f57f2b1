import pytest

from fundusgraph.cli import main
from fundusgraph.study.documents import merge
from fundusgraph.study.recipe import BackboneSpec
from fundusgraph.study.recipe_layers import RecipeLayer, merge_recipe, trace_recipe

TUNED = {
    "backbone": {"name": "a", "weights": "a.pt", "options": {"depth": 2}, "mean": 0.5},
    "frozen_stages": 2,
    "epochs": 3,
}


def merged(*layers):
    return merge_recipe(RecipeLayer("", settings) for settings in layers)


@pytest.mark.parametrize(
    ("above", "backbone", "frozen"),
    [
        ({"name": "b"}, BackboneSpec("b"), 0),
        (
            {"name": "a", "options": {"width": 1}},
            BackboneSpec("a", "a.pt", {"depth": 2, "width": 1}, 0.5),
            2,
        ),
        ({"weights": "random"}, BackboneSpec("a", "random", {"depth": 2}, 0.5), 0),
    ],
)
def test_what_was_set_for_one_network_does_not_reach_another(above, backbone, frozen):
    recipe = merged(TUNED, {"backbone": above})
    assert (recipe.backbone, recipe.frozen_stages, recipe.epochs) == (backbone, frozen, 3)


def test_a_tiny_network_takes_no_options_from_the_full_size_one_of_its_name():
    layers = [RecipeLayer("", TUNED), RecipeLayer("", {"backbone": {"name": "a"}}, tiny=True)]
    assert merge_recipe(layers).backbone == BackboneSpec("a")


def test_naming_the_default_backbone_keeps_its_weights():
    recipe = merged({"backbone": {"weights": "a.pt"}}, {"backbone": {"name": BackboneSpec.name}})
    assert recipe.backbone.weights == "a.pt"


@pytest.mark.parametrize("key", ["method_recipe", "recipe"])
def test_the_rule_also_holds_where_one_entry_extends_another(key):
    entry = merge({key: TUNED}, {key: {"backbone": {"name": "b"}}})
    assert entry == {key: {"backbone": {"name": "b"}, "epochs": 3}}


def test_naming_the_default_weights_unfreezes_nothing():
    assert merged({"frozen_stages": 2}, {"backbone": {"weights": "pretrained"}}).frozen_stages == 2


def test_a_trace_names_the_last_layer_that_set_each_value():
    layers = [RecipeLayer("low", TUNED), RecipeLayer("high", {"backbone": {"name": "b"}})]
    traced = {key: (value, origin) for key, value, origin in trace_recipe(layers)}
    assert traced["backbone.name"] == ("b", "high")
    assert traced["epochs"] == (3, "low")
    assert traced["milestones"] == ([], "the default")
    assert traced["frozen_stages"] == (0, "the default, as low set it for another backbone")


def test_the_command_names_the_file_of_each_value(tmp_path, capsys):
    (path := tmp_path / "mine.yaml").write_text("{extends: open, recipes: {default: {seed: 7}}}")
    assert main(["recipe", "lesion_counts", "--study", str(path)]) == 0
    heading, *lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert heading == "lesion_counts on both"
    assert set(lines) >= {
        "seed: 7 # recipes.default in mine.yaml",
        "epochs: 3 # recipes.pooled in open.yaml",
        "learning_rate: 0.03 # the model's method_recipe",
        'optimiser: "adamw" # the default',
    }


def test_a_models_own_argument_called_recipe_is_merged_like_any_other():
    other = {"backbone": {"name": "b"}}
    merged = merge({"settings": {"recipe": TUNED}}, {"settings": {"recipe": other}})
    assert merged["settings"]["recipe"] == {**TUNED, "backbone": {**TUNED["backbone"], "name": "b"}}
