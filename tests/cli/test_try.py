"""`fundusgraph try`, on models with the faults that people write."""

import re
import sys
import textwrap
import traceback

import numpy as np
import pytest

from fundusgraph.cli import main
from fundusgraph.planning.phantom_eyes import phantom_eyes
from fundusgraph.study.model_code import users_models
from tests.helpers import TINY_PATCH_GRADER, Project

MINE = """\
import torch
from torch import nn
from fundusgraph.models import GradingModel, Output

class Mine(GradingModel):
    def __init__(self, context):
        super().__init__(context)
        self.body = nn.Linear(3, 7)
        self.head = nn.Linear(7, context.grades)
        {init}

    def grade(self, batch):
        x = self.body(batch.images.mean(dim=(1, 3, 4)))
        {grade}
        return Output.from_logits(self.head(x), x)
"""
STUDY = {
    "models": {"mine": {"model": "mine:Mine"}},
    "tables": {"main": {"rows": ["mine", "mvgfdr"]}},
    "figures": {"map": None},
}


def write_model(project, init="", grade=""):
    (project.folder / "mine.py").write_text(MINE.format(init=init, grade=grade))
    return project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write_model(Project(tmp_path).write_study(**STUDY))
    sys.modules.pop("mine", None)


def tried(row="mine", *options):
    return main(["try", row, "--study=tiny.yaml", "--threads=1", *options])


def test_a_sound_model_is_described_and_nothing_is_written(project, capsys):
    write_model(project, init="self.fixed = nn.Linear(1, 1).requires_grad_(False)")
    assert tried() == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:4] == [
        "phantom/mine: mine:Mine",
        "batch.images (4, 2, 3, 32, 32)",
        "logits (4, 5)",
        "embedding (4, 7)",
    ]
    # 3 * 7 + 7 and 7 * 5 + 5 learn, and 2 are fixed.
    assert "parameters 70, of which 68 are trained" in lines
    assert {path.name for path in project.folder.iterdir()} == {"mine.py", "tiny.yaml"}


def test_a_learning_rate_is_no_fault_and_needs_no_check_of_its_own(project, capsys):
    swept = {"mine": {"model": "mine:Mine", "sweep": {"learning_rate": [1e30, 1e31]}}}
    project.write_study(**{**STUDY, "models": swept})
    assert tried() == 0
    assert capsys.readouterr().out.count("mine:Mine") == 1


FAULTS = {
    "grades": ("self.head = nn.Linear(7, 6)", "", "shape (4, 6), and must have (4, 5)"),
    "no output": ("", "return self.head(x)", "`grade` returned a Tensor"),
    "embedding": ("", "return Output.from_logits(self.head(x), x[0])", "must have (4, any)"),
    "loss by eye": (
        "",
        "return Output.from_logits(self.head(x), x, {'size': x.sum(1)})",
        "'size' must be a tensor that holds one number",
    ),
    "loss": (
        "",
        "return Output.from_logits(self.head(x), x, {'size': x.sum() * 0 + torch.inf})",
        "size_loss inf)",
    ),
    "absent view": (
        "",
        "x = x / batch.images[:, 0].mean(dim=(1, 2, 3))[:, None]",
        "that lacks some views. The loss is not finite",
    ),
    "gradient": ("", "x = x + (x * 0).sqrt()", "or less.\n  body.weight\n  body.bias\n"),
    "detached": ("", "x = x.detach()", "on them.\n  body.weight\n  body.bias\n"),
    "all detached": (
        "",
        "return Output.from_logits(self.head(x).detach(), x)",
        "No parameter gets a gradient",
    ),
    "one eye": ("", "x = x / x.std(0, correction=0)", "a batch of one eye"),
    "softmax": (
        "",
        "return Output(self.head(x), self.head(x).softmax(0), x)",
        "do not add up to 1",
    ),
    "list": ("self.more = [nn.Linear(7, 7)]", "x = self.more[0](x)", "state is not saved"),
    "late layer": (
        "",
        "self.register_buffer('late', torch.ones(1))",
        "Make every layer in __init__",
    ),
}


@pytest.mark.parametrize(("init", "grade", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named(project, capsys, init, grade, message):
    write_model(project, init, grade)
    assert tried() == 1
    error = capsys.readouterr().err
    assert error.startswith("Error: mine:Mine failed while")
    assert message in error


@pytest.mark.parametrize(
    ("line", "kind", "note"),
    [
        ("x = x @ x", RuntimeError, "training on a batch of size 4, in the first epoch"),
        ("open('absent.txt')", FileNotFoundError, "training"),
        ("batch.labels.sum()", AttributeError, "predicting a batch of size 4"),
    ],
)
def test_an_exception_keeps_its_traceback_into_the_users_file(project, line, kind, note):
    write_model(project, grade=line)
    with pytest.raises(kind) as caught:
        tried()
    assert traceback.extract_tb(caught.tb)[-1].filename == str(project.folder / "mine.py")
    assert note in caught.value.__notes__[0]


def test_a_part_that_is_used_only_in_later_epochs_is_no_fault(project):
    init = "self.late = nn.Linear(7, 7); self.register_buffer('on', torch.zeros(()))"
    write_model(project, init, "x = self.late(x) if self.on else x")
    with (project.folder / "mine.py").open("a") as file:
        file.write("\n    def start_epoch(self, epoch):\n        self.on.fill_(epoch)\n")
    assert tried() == 0


def test_rows_with_findings_and_with_cached_features_need_no_segmenter_or_cache(project, capsys):
    rows = ["paragraph", "patch_grader"]
    project.write_lesion_study(
        models={"patch_grader": TINY_PATCH_GRADER}, tables={"main": {"rows": rows}}
    )
    assert list(map(tried, rows)) == [0, 0]
    with_findings, with_features = capsys.readouterr().out.split("lesion_phantom/patch_grader")
    assert "batch.findings.lesions.position" in with_findings
    assert "(4, 1, 32, 8, 8)" in with_features


def test_the_phantoms_findings_lie_on_their_masks(project):
    project.write_lesion_study(
        models={"paragraph": {"lesion_masks": True}},
        recipes={"default": {"preparation": {"size": 128}}},
    )
    (run,) = project.study().runs.values()
    eyes = phantom_eyes(run, 5)
    assert eyes.labels.tolist() == [0, 1, 2, 3, 4]
    assert [bool(len(found.lesions)) for found in eyes.findings.values()] == [False, *[True] * 4]
    for row, found in eyes.findings.items():
        x, y = (128 * found.lesions["position"]).astype(int).T
        assert (eyes.masks[row, y, x] == 255).all()
        assert found.lesions["area"].sum() == pytest.approx(np.mean(eyes.masks[row] > 0))


def test_each_candidate_of_a_sweep_is_tried_with_the_overrides(project, capsys):
    swept = {"mine": {"model": "mine:Mine", "sweep": {"weight_decay": [0.1, 0.01]}}}
    project.write_study(**{**STUDY, "models": swept})
    assert tried("mine", "--set=preparation.size=48") == 0
    printed = capsys.readouterr().out
    assert [line for line in printed.splitlines() if line.endswith("mine:Mine")] == [
        "phantom/mine/weight_decay=0.01: mine:Mine",
        "phantom/mine/weight_decay=0.1: mine:Mine",
    ]
    assert printed.count("(4, 2, 3, 48, 48)") == 2


def test_an_unknown_row_gets_the_nearest_name(project, capsys):
    assert tried("mien") == 1
    assert "Did you mean 'mine'?" in capsys.readouterr().err


def test_the_model_and_study_that_init_prints_pass(project, capsys):
    assert main(["init", "new"]) == 0
    printed = capsys.readouterr().out
    for name, text in re.findall(r"(mine\.\w+):\n(.*?)\n\n\d\.", printed, re.DOTALL):
        (project.folder / name).write_text(textwrap.dedent(text))
    (command,) = re.findall(r"fundusgraph (try .*)", printed)
    assert main([*command.split(), "--threads=1"]) == 0
    assert capsys.readouterr().out.startswith("phantom/mine: mine:MeanColour")


def test_a_model_is_checked_once_for_all_splits_and_again_when_it_changes(project):
    def checks():
        return list(users_models(project.study().trained.values()))

    (first,) = checks()
    write_model(project, grade="# A comment.").write_study(**STUDY, splits=3)
    assert checks() == [first]
    project.write_study(**STUDY, recipes={"default": {"preparation": {"size": 48}}})
    resized = checks()
    write_model(project, grade="x = 2 * x").write_study(**STUDY)
    assert len({first, *resized, *checks()}) == 3
