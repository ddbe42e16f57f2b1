"""A shipped model is retrained only when its `version` rises, so its output may not change before.

After a deliberate change, raise the model's `version` in config/, and pin the values that fail.
"""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from fundusgraph.planning.profiling import build_grader
from fundusgraph.study.documents import read_yaml
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from fundusgraph.study.specs import ModelSpec
from fundusgraph.training.inference import infer
from tests.helpers import REPOSITORY
from tests.models.random_eyes import random_eyes

# For each row and version, the log-probabilities of two eyes.
PINS = read_yaml(Path(__file__).with_name("versions.yaml"))
VERSION_2 = {"standardise", "rescale", "amounts"}
PINNED_ELSEWHERE = {"fundusgraph.models.patch_grader:PatchGrader"}


def tiny_runs():
    study = load_study(Settings.load({"study": "rehearsal", "results": "nowhere"}), whole=True)
    rows = {row.name: row for table in study.tables.values() for row in reversed(table.all_rows)}
    runs = {name: row.runs[1][0] for name, row in sorted(rows.items()) if not row.source}
    # The paper study lacks this control.
    entry = read_yaml(REPOSITORY / "config/models.yaml")["backbone_counts"]
    counts = ModelSpec(entry["model"], entry["version"], entry["settings"])
    return {**runs, "backbone_counts": replace(runs["paragraph"], model=counts)}


@pytest.fixture(scope="module")
def runs():
    return tiny_runs()


def output_of(run):
    """Each weight is drawn by its name, so the order in which layers are built plays no part."""
    torch.manual_seed(0)
    model = build_grader(run).requires_grad_(False)
    for name, weight in model.named_parameters():
        noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(weight.shape)
        scale = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1
        gain = weight.ndim == 1 and name.endswith("weight")
        weight.copy_(torch.as_tensor(gain + scale * noise))
    return np.log(infer(model, random_eyes(run, 2), 2)[0].clip(1e-20)).ravel().tolist()


@pytest.mark.parametrize("name", PINS)
def test_a_model_gives_the_output_of_its_version(runs, name):
    output, version = output_of(runs[name]), runs[name].model.version
    assert version in PINS[name], f"Pin version {version}: {np.round(output, 4).tolist()}"
    assert output == pytest.approx(PINS[name][version], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("name", [name for name, pins in PINS.items() if len(pins) > 1])
def test_without_the_settings_of_version_2_a_model_gives_the_output_of_version_1(runs, name):
    run = runs[name]
    settings = {key: value for key, value in run.model.settings.items() if key not in VERSION_2}
    output = output_of(replace(run, model=replace(run.model, settings=settings)))
    assert output == pytest.approx(PINS[name][1], rel=1e-3, abs=1e-3)


def test_every_shipped_class_is_pinned(runs):
    files = [REPOSITORY / "config/models.yaml", *REPOSITORY.glob("config/methods/*.yaml")]
    shipped = {entry.get("model") for path in files for entry in read_yaml(path).values()}
    assert shipped - {runs[name].model.target for name in PINS} <= {None, *PINNED_ELSEWHERE}
