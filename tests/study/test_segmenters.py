import pytest

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.stages import STAGES
from fundusgraph.study.preflight import require_inputs
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import Project


def open_study(data_root, **settings):
    return load_study(
        Settings.load({"study": "open_resnet", "data_root": str(data_root), **settings})
    )


def test_fgadr_is_trained_on_when_it_is_there_and_changes_no_id(tmp_path):
    before = open_study(tmp_path)
    assert [dataset.name for dataset in before.datasets.values()] == ["deepdrid", "idrid"]
    runs, fingerprint = list(before.runs), STAGES["segmenter"].fingerprint
    inputs = {fingerprint(before, spec) for spec in before.segmenters.values()}
    (tmp_path / "FGADR").mkdir()
    (tmp_path / "FGADR/DR_Seg_Grading_Label.csv").touch()
    after = open_study(tmp_path)
    assert [dataset.name for dataset in after.datasets.values()] == ["deepdrid", "idrid", "fgadr"]
    assert list(after.runs) == runs
    assert inputs.isdisjoint(fingerprint(after, spec) for spec in after.segmenters.values())


def test_rows_without_a_lesion_graph_need_no_segmenter(tmp_path):
    study = open_study(tmp_path, rows="mvgfdr")
    assert [dataset.name for dataset in study.datasets.values()] == ["deepdrid"]
    assert study.segmenters == study.findings == study.analyses == {}


def test_a_changed_segmenter_changes_the_runs_that_rest_on_it_and_no_other_segmenter(tmp_path):
    project = Project(tmp_path)
    before = project.write_lesion_study().study()
    after = project.write_lesion_study(segmenters={"default": {"lesions": {"patch": 48}}}).study()
    assert [a == b for a, b in zip(before.segmenters, after.segmenters, strict=True)] == [
        False,
        True,
        True,
    ]
    assert before.runs.keys().isdisjoint(after.runs)
    stricter = project.write_lesion_study(segmenters={"default": {"threshold": 0.7}}).study()
    assert list(stricter.segmenters) == list(before.segmenters)
    assert before.runs.keys().isdisjoint(stricter.runs)


def test_the_papers_fovea_network_waits_for_the_disc_network_whose_encoder_it_takes(tmp_path):
    study = (
        Project(tmp_path).write_lesion_study(models={"paragraph": {"segmenters": "paper"}}).study()
    )
    _, disc, fovea = study.segmenters.values()
    assert fovea.encoder_of == disc
    target = f"results/tiny/segmenters/{fovea.id}/segmenter.json"
    assert Project(tmp_path).planned(flags=[target])["segmenter"] == 2
    assert {spec.method.decoder for spec in study.segmenters.values()} == {"paper"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"segmenters": {"defualt": {}}}, "Did you mean 'default'"),
        ({"models": {"paragraph": {"segmenters": "papr"}}}, "Did you mean 'paper'"),
        ({"models": {"paragraph": {"settings": {"region": False}}}}, "Did you mean 'regions'"),
        ({"segmenters": {"default": {"disc": {"patch": 32}}}}, "'patch' is only for lesions"),
        ({"segmenters": {"default": {"lesions": {"patch": 99}}}}, "larger than the picture"),
        ({"segmenters": {"default": {"disc": {"decoder": "paper"}}}}, "Give four 'widths'"),
        ({"segmenters": {"default": {"disc": None}}}, "'encoder_of_disc' needs a disc"),
        ({"figures": {"attribution": {"rows": ["backbone"]}}}, "'backbone' has none"),
        ({"figures": {"attribution": {"lesions": "annotated"}}}, "'lesions' has no effect"),
        ({"tables": {"main": {"dataset": "chexpert"}}}, "holds no fundus photographs"),
    ],
)
def test_mistakes_are_caught_on_loading(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        Project(tmp_path).write_lesion_study(**changes).study()


def test_absent_weights_and_masks_stop_the_study_before_it_starts(tmp_path):
    project = Project(tmp_path).write_lesion_study(
        segmenters={"default": {"disc": {"weights": "mine"}}},
        datasets={"lesion_phantom": {"masks": "theirs"}},
    )
    with pytest.raises(DataError, match=r"(?s)mine does not exist.*theirs is not a folder"):
        require_inputs(project.study())


def test_weights_with_one_name_in_two_folders_are_two_runs(tmp_path):
    sets = {name: {"lesions": {"weights": f"{name}/weights.safetensors"}} for name in "ab"}
    project = Project(tmp_path).write_lesion_study(
        segmenters=sets,
        models={name: {"extends": "paragraph", "segmenters": name} for name in "ab"},
        tables={"main": {"rows": ["a", "b"]}},
    )
    assert len(project.study(rows="a,b").runs) == 2


def test_an_inherited_recipe_may_be_left_unused(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "{extends: open_resnet, recipes: {mine: {epochs: 3}}, datasets: {idrid: {recipe: mine}}}"
    )
    study = load_study(Settings.load({"study": str(path), "tables": "paragraph_table1"}))
    assert {run.recipe.epochs for run in study.runs.values()} == {3}
