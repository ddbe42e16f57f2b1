"""Pooled datasets, and ensembles: their runs, splits and tables."""

import shutil

import numpy as np
import pytest
from PIL import Image

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv, write_csv
from fundusgraph.core.errors import ConfigError
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.splits import Split, draw_split
from fundusgraph.metrics.predictions import RunPredictions
from tests.helpers import Project, drawn_eye

DATA = ("manifest", "assemble", "split")
SMALL = {"train_patients": 10, "test_patients": 4, "size": 64}


def pooled(folder, dataset="both", datasets=None, **changes):
    return Project(folder).write_study(
        splits=1,
        datasets={
            "phantom": {"phantom": SMALL},
            "lesion_phantom": {"phantom": SMALL},
            "both": {"pool": ["phantom", "lesion_phantom"]},
            "other_camera": {"pool": ["phantom", "lesion_phantom"], "leave_out": "lesion_phantom"},
            **(datasets or {}),
        },
        **{
            "tables": {"main": {"dataset": dataset, "rows": ["view_concat"]}},
            "figures": {"map": None},
            **changes,
        },
    )


def parts(project):
    """Each eye's part in the pool, and in its own dataset's split."""
    assert not any(project.run(*DATA))
    study = project.study()
    (run,) = study.runs.values()
    own = {}
    for member in run.dataset.pool.members:
        manifest = Manifest.load(study.layout.manifest(member.dataset))
        drawn = draw_split(manifest, member.protocol, 1).parts
        own |= {f"{member.dataset.name}/{eye}": part for eye, part in drawn.items()}
    return Split.load(study.layout.split(run.split)).parts, own


def test_every_eye_keeps_the_part_that_its_own_dataset_gives_it(tmp_path):
    pool, own = parts(pooled(tmp_path))
    assert pool == own
    assert len(pool) == 56


def test_a_member_that_is_left_out_is_scored_on_its_training_set_and_no_test_set_is_used(tmp_path):
    pool, own = parts(pooled(tmp_path, "other_camera"))
    for eye, part in own.items():
        left_out = eye.startswith("lesion_phantom/")
        assert pool[eye] == ("unused" if part == "test" else "test" if left_out else part)


def test_a_copy_of_another_members_test_photograph_is_not_learnt_from(tmp_path):
    for name, first in (("a", 0), ("b", 20)):
        rows = [(f"{name}{n}.png", n % 5, f"p{n}", "test" if n > 9 else "train") for n in range(14)]
        write_csv(tmp_path / name / "labels.csv", ("image", "grade", "patient", "split"), rows)
        for n in range(14):
            Image.fromarray(drawn_eye(first + n)).save(tmp_path / name / f"{name}{n}.png")
    Image.open(tmp_path / "b/b12.png").resize((120, 120)).save(tmp_path / "a/a3.png")
    datasets = {name: {"labels": f"{name}/labels.csv"} for name in "ab"}
    pool, own = parts(pooled(tmp_path, "own", {**datasets, "own": {"pool": ["a", "b"]}}))
    (changed,) = (eye for eye in own if pool[eye] != own[eye])
    assert (changed[:2], "3" in changed, pool[changed]) == ("a/", True, "excluded")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"pool": ["phantom", "both"]}, "is a pool"),
        ({"pool": ["phantom", "chexpert"]}, "differ in their grades"),
        ({"pool": ["phantom", "idrid"], "views": 2}, "no effect on a pool"),
        ({"pool": ["phantom", "idrid"], "leave_out": "idird"}, "idrid"),
    ],
)
def test_a_pool_that_cannot_be_is_refused(tmp_path, entry, message):
    with pytest.raises(ConfigError, match=message):
        pooled(tmp_path, "wrong", {"wrong": entry}).study()


def test_an_ensemble_is_the_mean_of_its_members_and_a_pool_is_scored_apart(tmp_path):
    section = {"dataset": "lesion_phantom", "trained_on": "both"}
    table = {"dataset": "phantom", "trained_on": "both", "rows": ["mean"], "beside": [section]}
    project = pooled(
        tmp_path,
        models={
            "other": {"extends": "view_concat", "recipe": "ordinal"},
            "mean": {"label": "Mean", "ensemble": ["view_concat", "other"], "recipe": "cut"},
        },
        recipes={
            "default": {"epochs": 1},
            "ordinal": {"loss": "ordinal", "augmentation": {"compression": 0.5}},
            "cut": {"decision": "cut_points"},
        },
        tables={"main": {**table, "columns": ["qwk", "referable_auc", "log_loss", "brier"]}},
    )
    assert not any(project.run(*DATA, "cache", "train", "predict"))
    study = project.study()
    assert len(study.trained) == 2
    for row in study.tables["main"].all_rows:
        (run,) = row.runs[1]
        mean, *members = (
            RunPredictions.load(study.layout.predictions(part)) for part in (run, *run.members)
        )
        assert len(mean.test.ids) == len(mean.validation.ids) == 8
        expected = np.mean([member.test.probabilities for member in members], axis=0)
        assert mean.test.probabilities == pytest.approx(expected)
        assert len(mean.test.calibration.cuts) == 4

    shutil.rmtree(project.output / "models")
    assert [main([stage, *project.options]) for stage in ("table", "report")] == [0, 0]
    lines = list(read_csv(project.output / "tables/main.csv"))
    assert [(line["dataset"], line["note"]) for line in lines] == [
        ("phantom", "an ensemble"),
        ("lesion_phantom", "an ensemble"),
    ]
    assert "a pool that holds this dataset" in (project.output / "tables/main.md").read_text()


@pytest.mark.parametrize("member", ["single_view", "mean"])
def test_an_ensemble_takes_only_plain_trained_rows(tmp_path, member):
    models = {"mean": {"ensemble": ["view_concat", member]}}
    with pytest.raises(ConfigError, match=f"cannot take '{member}'"):
        pooled(tmp_path, models=models, tables={"main": {"rows": ["mean"]}}).study()
