from dataclasses import fields

import pytest

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.dataset_specs import PhantomSpec
from fundusgraph.study.documents import read_yaml
from fundusgraph.study.recipe import Augmentation, BackboneSpec, Preparation, Recipe
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from fundusgraph.study.split_protocol import SplitProtocol
from tests.helpers import REPOSITORY, Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).write_study()


def ids(study, row):
    (found,) = (other for other in study.rows if other.name == row)
    return {run.id for runs in found.runs.values() for run in runs}


def test_a_run_that_several_tables_show_is_planned_once():
    # Two single views, concatenation and three graphs; two forms of PARAGraph, and its backbone.
    study = load_study(Settings.load({"study": "open_resnet"}))
    assert len(study.trained) == (6 + 3) * 5
    # All but one are tested on the other dataset too.
    assert len(study.runs) - len(study.trained) == (6 + 2) * 5
    # MVGFDR on four datasets, and PARAGraph; the baselines and EyeGraph; the rest, and the sweeps.
    assert len(load_study(Settings.load({"study": "demo"})).trained) == 5 * 5 + 7 * 2 + 9 + 6


def test_the_full_open_study_adds_every_other_method_to_the_same_runs():
    short, full = (
        load_study(Settings.load({"study": name})) for name in ("open_resnet", "open_full")
    )
    assert set(short.runs) < set(full.runs)
    assert all(row.runs for row in full.rows)
    files = [REPOSITORY / "config/models.yaml", *REPOSITORY.glob("config/methods/*")]
    ours = ("patch_grader", "mvgfdr_no_fusion", "lesion_counts", "backbone_counts")
    shipped = {name for file in files for name in read_yaml(file)}
    assert shipped - {row.name for row in full.rows} == {"retfound", "retfound_multi_view", *ours}
    frozen = {row.name.split("@")[0] for row in full.rows if row.runs[1][0].recipe.frozen_stages}
    assert frozen <= read_yaml(files[0]).keys()


@pytest.mark.parametrize(
    ("overlay", "frozen"),
    [
        ("recipes: {default: {epochs: 30}}", 1),
        ("recipes: {default: {backbone: {name: resnet18.tv_in1k}}}", 1),
        ("recipes: {default: {backbone: {name: pvt_medium}}}", 0),
        ("recipes: {default: {backbone: {weights: random}}}", 0),
        ("recipes: {default: {backbone: {name: resnet50}, frozen_stages: 2}}", 2),
        ("recipes: {two_views: {backbone: {name: resnet50}}}", 0),
        ("shrink: {backbone: {weights: random}}", 0),
        ("models: {mvgfdr: {method_recipe: {backbone: {name: resnet50}}}}", 0),
        ("models: {mvgfdr: {recipe: it}}, recipes: {it: {backbone: {name: resnet50}}}", 0),
    ],
)
def test_frozen_stages_are_not_handed_down_to_another_network(tmp_path, overlay, frozen):
    (path := tmp_path / "mine.yaml").write_text(f"{{extends: open_resnet, {overlay}}}")
    study = load_study(Settings.load({"study": str(path), "rows": "mvgfdr", "splits": 1}))
    assert {run.recipe.frozen_stages for run in study.runs.values()} == {frozen}


def test_table_vii_sets_the_papers_switches():
    rows = load_study(Settings.load({"study": "open_resnet", "tables": "mvgfdr_table7"})).rows
    settings = [row.runs[1][0].model.settings for row in rows]
    assert [(s["node_selection"], s["reconstructor"]) for s in settings] == [
        (False, "none"),
        (True, "none"),
        (False, "cvr"),
        (True, "cvr"),
    ]


def test_a_models_setting_changes_only_that_models_ids(project):
    before = project.study()
    after = project.write_study(models={"mvgfdr": {"settings": {"eta": 0.3}}}).study()
    assert ids(after, "single_view") == ids(before, "single_view")
    assert not ids(after, "mvgfdr") & ids(before, "mvgfdr")


@pytest.mark.parametrize(
    "change",
    [
        {"models": {"mvgfdr": {"version": 3}}},
        {"recipes": {"default": {"seed": 1}}},
        {"recipes": {"default": {"preparation": {"crop": False}}}},
        {"datasets": {"phantom": {"phantom": {"seed": 1}}}},
        {"datasets": {"phantom": {"split": {"validation_fraction": 0.3}}}},
    ],
)
def test_an_id_covers_what_the_run_rests_on(project, change):
    before = ids(project.study(), "mvgfdr")
    assert not before & ids(project.write_study(**change).study(), "mvgfdr")


def test_labels_places_hardware_and_more_splits_leave_ids_alone(project):
    before = set(project.study().runs)
    project.write_study(splits=3, models={"mvgfdr": {"label": "Ours"}})
    after = project.study(results="x", data_root="y", precision="bfloat16").runs
    assert {name for name, run in after.items() if run.split.number < 3} == before


def test_a_weights_file_counts_by_its_name_and_not_its_folder(project):
    def ids_with(weights):
        project.write_study(recipes={"default": {"backbone": {"weights": weights}}})
        return ids(project.study(), "mvgfdr")

    assert ids_with("w.pth") == ids_with("/elsewhere/w.pth") != ids_with("other.pth")


def test_a_models_recipe_lies_over_the_datasets_and_that_over_the_default(project):
    study = project.write_study(
        recipes={"data": {"epochs": 7, "seed": 3}, "own": {"epochs": 9}},
        datasets={"phantom": {"recipe": "data"}},
        models={"mvgfdr": {"recipe": "own"}},
    ).study()
    recipes = [row.runs[1][0].recipe for row in study.rows]
    assert [(r.epochs, r.seed, r.batch_size) for r in recipes] == [(7, 3, 8), (9, 3, 8)]


@pytest.mark.parametrize("splits", [2, "2", [2], ["2"], "2,2"])
def test_a_study_narrows_to_some_rows_and_splits(project, splits):
    (run,) = project.study(rows="mvgfdr", splits=splits).runs.values()
    assert run.split.number == 2
    assert run.id in ids(project.study(), "mvgfdr")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tabels": {}}, "unknown key 'tabels'. Did you mean 'tables'"),
        ({"recipes": {"default": {"epoch": 3}}}, "recipes.default: .* Did you mean 'epochs'"),
        ({"recipes": {"defualt": {"epochs": 3}}}, "'defualt'.* Did you mean 'default'"),
        ({"recipes": {"default": {"epochs": 2.0}}}, "epochs: 2.0 is not of type 'integer'"),
        ({"recipes": {"default": {"warmup": float("nan")}}}, "warmup: nan"),
        ({"recipes": {"default": {"preparation": {"size": 16}}}}, "size: 16 is less than"),
        ({"models": {"mvgfdr": {"settings": {"etta": 0.3}}}}, "Did you mean 'eta'"),
        ({"models": {"mvgfrd": {"version": 2}}}, "Did you mean 'mvgfdr'"),
        ({"models": {"mvgfdr": {"extends": "mvgfdr_no1"}}}, "extends itself"),
        ({"models": {"a/b": {"extends": "mvgfdr"}}}, "'a/b' is not a name"),
        ({"datasets": {"phantoms": {"views": 3}}}, "Did you mean 'phantom'"),
        ({"datasets": {"phantom": {"views": 1}}}, "'mvgfdr' needs 2 views"),
        ({"datasets": {"phantom": {"split": {"test_on": ["train"]}}}}, "in both"),
        ({"datasets": {"phantom": {"split": {"validation_fraction": 0}}}}, "picks its view"),
        ({"tables": {"main": {"rows": ["MVGFDR"]}}}, "Did you mean 'mvgfdr'"),
        ({"tables": {"main": {"columns": ["qkw"]}}}, "Did you mean 'qwk'"),
        ({"tables": {"other": {"rows": ["mvgfdr"]}}}, "'dataset' is a required"),
        ({"tables": {"main": None}, "figures": {"map": None}}, "no tables or figures"),
        ({"extends": "tiny.yaml"}, "extends itself"),
    ],
)
def test_a_faulty_study_is_refused_with_its_file_and_the_cure(project, change, message):
    with pytest.raises(ConfigError, match=message) as error:
        project.write_study(**change).study()
    assert "tiny.yaml" in str(error.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataroot": "x"}, "Did you mean 'data_root'"),
        ({"study": "opn"}, "Did you mean 'open'"),
        ({"study": "absent.yaml"}, "absent.yaml cannot be read"),
        ({"rows": "mvgfd"}, "Did you mean 'mvgfdr'"),
        ({"splits": 0}, "splits 1 to 2"),
        ({"splits": "first"}, "splits=1,2"),
        ({"device": "gpu"}, "not auto, cpu, mps, cuda"),
    ],
)
def test_a_faulty_setting_is_refused(project, settings, message):
    with pytest.raises(ConfigError, match=message):
        project.study(**settings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_rate_is_a_number_as_people_write_it(tmp_path, encoding):
    (tmp_path / "s.yaml").write_text("a: 1e-5\r\nb: 1.5E3\r\nc: é\r\n", encoding=encoding)
    assert read_yaml(tmp_path / "s.yaml") == {"a": 0.00001, "b": 1500, "c": "é"}


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "s.yaml").write_text("epochs: 1\nepochs: 2\n")
    with pytest.raises(ConfigError, match=r"(?s)'epochs' is set twice.*line 2"):
        read_yaml(tmp_path / "s.yaml")


def test_the_schema_and_the_code_know_the_same_settings():
    from fundusgraph.metrics.scores import SUMMARY_METRICS

    schema = read_yaml(REPOSITORY / "workflow/schemas/config.schema.yaml")["$defs"]
    recipe, dataset = schema["recipe"]["properties"], schema["dataset"]["properties"]
    # A pool has no `split`, so this one of a protocol's settings stands beside it.
    protocol = {**schema["split"]["properties"], "train_only": dataset["train_only"]}
    for spec, part in [
        (Recipe, schema["recipe"]),
        (BackboneSpec, recipe["backbone"]),
        (Preparation, recipe["preparation"]),
        (Augmentation, recipe["augmentation"]),
        (SplitProtocol, {"properties": protocol}),
        (PhantomSpec, dataset["phantom"]),
    ]:
        assert {field.name for field in fields(spec)} == set(part["properties"])
    assert set(schema["metric"]["enum"]) == set(SUMMARY_METRICS)
