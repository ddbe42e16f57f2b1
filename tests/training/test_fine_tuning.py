import shutil

import pytest
import torch
from safetensors.torch import load_file

from fundusgraph.cli import main
from fundusgraph.core.errors import DataError
from fundusgraph.data.check.overlap import signatures_of
from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.eyes import RunData
from fundusgraph.models import ModelContext
from fundusgraph.models.baselines.view_concat import ViewConcat
from fundusgraph.study.preflight import require_inputs
from fundusgraph.training.fine_tuning import load_matching_weights
from fundusgraph.training.status import is_trained
from tests.networks import RESNET

STAGES = ("manifest", "split", "cache", "train", "predict")


@pytest.fixture
def parent(finished):
    return shutil.copytree(
        next(finished.output.glob("models/*mvgfdr-split1*")), finished.folder / "p"
    )


def fine_tune(project, **recipe):
    """On other phantoms than the parent's."""
    project.write_study(
        splits=1,
        datasets={"phantom": {"phantom": {"seed": 9, "train_patients": 8, "test_patients": 3}}},
        models={"tuned": {"extends": "mvgfdr", "start_from": "p"}},
        recipes={"default": {"epochs": 1, **recipe}},
        tables={"main": {"rows": ["tuned"]}},
        figures={"map": None},
    )
    (run,) = project.study().runs.values()
    return run


def test_a_run_starts_from_the_folder_and_says_so(finished, parent):
    run = fine_tune(finished, learning_rate=1e-9)
    assert not any(finished.run(*STAGES))
    assert main(["table", *finished.options]) == 0
    folder = finished.study().layout.model(run)
    before, after = (load_file(path / "weights.safetensors") for path in (parent, folder))
    for name in (name for name in before if name.endswith("weight")):
        assert torch.allclose(before[name], after[name], atol=1e-6)
    assert "fine-tuned from p" in (finished.output / "tables/main.md").read_text()
    assert "**Fine-tuned from:** p" in (folder / "card.md").read_text()
    assert TrainingHashes.read(folder).checksums > TrainingHashes.read(parent).checksums

    other = next(finished.output.glob("models/*mvgfdr-split2*"))
    shutil.copytree(other, parent, dirs_exist_ok=True)
    assert not is_trained(RunData(finished.study().layout, run))


@pytest.mark.parametrize("enhance", [False, True])
def test_pictures_unlike_those_of_the_parent_are_pointed_out(finished, parent, capsys, enhance):
    fine_tune(finished, preparation={"enhance": enhance})
    assert not any(finished.run(*STAGES[:4]))
    assert ("with preparation.enhance false" in capsys.readouterr().err) == enhance


def test_two_folders_of_one_name_are_two_runs(finished):
    models = {name: {"extends": "mvgfdr", "start_from": f"{name}/model"} for name in "ab"}
    finished.write_study(models=models, tables={"main": {"rows": ["a", "b"]}})
    assert len(finished.study(rows="a,b", splits=1).runs) == 2


def test_a_head_for_other_grades_starts_anew(parent, capsys):
    model = ViewConcat(ModelContext(3, 2, 32, RESNET))
    load_matching_weights(model, parent)
    stored = load_file(parent / "weights.safetensors")
    assert torch.equal(model.backbone.net.conv1[0].weight, stored["backbone.net.conv1.0.weight"])
    assert "start anew:\n  head\n" in capsys.readouterr().err


def test_another_backbone_is_refused(finished, parent, capsys):
    fine_tune(finished, backbone={"options": {"channels": [8, 8, 16, 32]}})
    assert finished.run(*STAGES[:4])[-1] == 1
    assert "Give both the same model and backbone" in capsys.readouterr().err


@pytest.mark.parametrize("known_by", ["checksums", "hashes"])
def test_a_model_that_has_learnt_a_test_photograph_is_refused(finished, parent, capsys, known_by):
    run = fine_tune(finished)
    finished.run(*STAGES[:3])
    data = RunData(finished.study().layout, run)
    contents = data.manifest.contents(data.split.samples(data.manifest, "test")[0])
    seen = TrainingHashes.of(contents, signatures_of(data.layout, run.dataset))
    TrainingHashes(**{known_by: getattr(seen, known_by)}).write(parent)
    assert finished.run("train") == [1]
    assert "has learnt from 2 test photographs" in capsys.readouterr().err


def test_a_missing_folder_stops_the_study_before_it_starts(finished):
    fine_tune(finished)
    with pytest.raises(DataError, match="p is not a model folder"):
        require_inputs(finished.study())
