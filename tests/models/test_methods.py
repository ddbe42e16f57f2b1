"""What holds of every method: it learns, and at its full size it takes a step."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fundusgraph.core.formats import MEASUREMENT
from fundusgraph.core.progress import Progress
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.planning.measuring import measure_all
from fundusgraph.planning.networks import networks_of
from fundusgraph.planning.profiling import build_grader
from fundusgraph.study.documents import read_yaml
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Compute
from fundusgraph.study.recipe import Augmentation
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from fundusgraph.training.folding import fold_norms
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.loop import train_epoch
from fundusgraph.training.stages import build_learner
from tests.helpers import REPOSITORY
from tests.models.random_eyes import random_eyes
from tests.networks import as_if_trained, shaken

METHODS = [name for path in sorted(REPOSITORY.glob("config/methods/*")) for name in read_yaml(path)]
STILL = Augmentation(flip=False, rotation=0, zoom=0, brightness=0, saturation=0)
MOST_STEPS = 150


def shipped(name):
    return load_study(Settings.load({"study": name, "results": "nowhere"}), whole=True)


@pytest.fixture(scope="module")
def tiny_runs():
    return {
        row.name: row.runs[1][0]
        for row in shipped("rehearsal").rows
        if row.dataset.fundus or row.name in ("tmc", "mv_hfmd")
    }


@pytest.mark.parametrize("name", [*METHODS, "mvgfdr", "paragraph", "eyegraph"])
def test_each_method_grades_alike_with_its_norms_folded(tiny_runs, name):
    run = tiny_runs[name]
    model, eyes = as_if_trained(shaken(build_grader(run))), random_eyes(run, 2)
    for folded, plain in zip(infer(fold_norms(model), eyes, 2), infer(model, eyes, 2), strict=True):
        np.testing.assert_allclose(folded, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", [*METHODS, "mvgfdr", "paragraph"])
def test_each_method_overfits_a_small_batch(tiny_runs, name):
    run = tiny_runs[name]
    run = replace(run, views=run.views[:2])
    if name == "qmix":  # After its warm-up it always takes some labels for wrong, and drops them.
        settings = {**run.model.settings, "warm_up_epochs": MOST_STEPS}
        run = replace(run, model=replace(run.model, settings=settings))
    recipe = replace(
        run.recipe,
        augmentation=STILL,
        epochs=MOST_STEPS,
        warmup=0,
        sampling="shuffled",
        schedule="cosine",
    )
    torch.manual_seed(0)
    learner = build_learner(build_grader(run), recipe, Hardware(torch.device("cpu"), torch.float32))
    # Noise in blocks, which survives pooling, and no label can be guessed from.
    eyes = random_eyes(run, 6)
    eyes = replace(eyes, pixels=eyes.pixels[:, ::16, ::16].repeat(16, 1).repeat(16, 2))
    for epoch in range(MOST_STEPS):
        train_epoch(learner, eyes, epoch, 0, Progress(name, None))
        if epoch % 5 == 4:
            probabilities, _ = infer(learner.model, eyes, len(eyes))
            if (probabilities[np.arange(len(eyes)), eyes.labels] > 0.5).all():
                return
    pytest.fail(f"{name} gives the true grades {probabilities[np.arange(len(eyes)), eyes.labels]}")


def pytest_generate_tests(metafunc):
    if "network" in metafunc.fixturenames:
        slow = "not slow" not in metafunc.config.option.markexpr
        study = shipped("paper") if slow else None
        networks = networks_of(study, DatasetCounts(study.layout)) if slow else []
        networks = [network for network in networks if network.kind in ("grader", "segmenter")]
        metafunc.parametrize("network", networks, ids=[network.label for network in networks])


@pytest.mark.slow
def test_each_full_size_network_of_the_paper_study_takes_a_step(network, tmp_path):
    layout = Layout(tmp_path, tmp_path)
    measure_all(
        [network], layout, Compute(device="cpu", precision="float32"), torch.get_num_threads(), 1
    )
    record = MEASUREMENT.read(layout.measurement(network.id))
    assert "failure" not in record
    # The smallest, MobileNetV2, has 2.2 million parameters.
    assert record["stored_bytes"] > 8e6
    print(f"{record['seconds']:.1f} s an eye, {record['peak_bytes'] / 2**30:.1f} GiB")
