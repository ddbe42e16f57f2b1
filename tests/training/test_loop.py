import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from fundusgraph.cli import main
from fundusgraph.core.errors import FormatError, TrainingError
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import RunData
from fundusgraph.data.stages import make_splits
from fundusgraph.metrics.history import read_history
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.training import loop
from fundusgraph.training.batches import training_batches
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import set_up_hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.learner import GraderLearner
from fundusgraph.training.model_folder import load_model
from fundusgraph.training.optimisation import best_epoch
from fundusgraph.training.stages import train_run
from fundusgraph.training.status import is_predicted, is_trained
from tests.networks import mvgfdr

DIE_IN_THE_SECOND_EPOCH = """
import os, signal, sys
from fundusgraph.cli import main
from fundusgraph.training.learner import GraderLearner
step, steps = GraderLearner.step, []
def dying(*arguments):
    steps.append(1)
    if len(steps) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(*arguments)
GraderLearner.step = dying
main(sys.argv[1:])
"""


@pytest.fixture
def data(finished):
    study = finished.study(rows="mvgfdr", splits=1)
    (run,) = study.runs.values()
    return RunData(study.layout, run)


@pytest.fixture
def cpu():
    return set_up_hardware("cpu", "float32", threads=1)


def weights_of(data):
    return (data.layout.model(data.run) / "weights.safetensors").read_bytes()


def with_samples(data, samples):
    replace(data.manifest, samples=samples).save(data.layout.manifest(data.run.dataset))
    with pytest.raises(FormatError, match="drawn from other data"):
        RunData(data.layout, data.run)
    make_splits(data.layout, [data.run.split])
    return RunData(data.layout, data.run)


def test_a_killed_run_resumes_and_ends_like_an_uninterrupted_one(finished, capsys):
    # Without validation the last epoch is kept, so the result rests on the resumed epochs.
    finished.write_study(
        recipes={"default": {"epochs": 3}},
        datasets={"phantom": {"split": {"validation_fraction": 0}}},
        tables={"main": {"rows": ["mvgfdr"]}},
    )
    study = finished.study(splits=1)
    (run,) = study.runs.values()
    options = [*finished.options, "--splits=1", "--threads=1"]
    for stage in ("split", "train", "predict"):
        assert main([stage, *options]) == 0
    folder = study.layout.predictions(run)
    expected = RunPredictions.load(folder)
    study.layout.model(run).rename(finished.folder / "set aside")
    folder.rename(finished.folder / "set aside too")

    killed = subprocess.run([sys.executable, "-c", DIE_IN_THE_SECOND_EPOCH, "train", *options])
    assert killed.returncode == -signal.SIGKILL
    assert not study.layout.model(run).exists()
    assert len(read_history(study.layout.checkpoint(run) / "history.csv")) == 1
    assert main(["train", *options]) == main(["predict", *options]) == 0

    assert "resuming after epoch 1 of 3" in capsys.readouterr().err
    resumed = RunPredictions.load(folder)
    assert resumed.record["model"]["epoch"] == 3
    np.testing.assert_array_equal(resumed.test.probabilities, expected.test.probabilities)
    assert [e["loss"] for e in resumed.history] == [e["loss"] for e in expected.history]
    assert not study.layout.checkpoint(run).exists()


def test_training_repeats_exactly_and_never_sees_test_labels(data, cpu):
    before = weights_of(data)
    samples = [
        replace(sample, grade=(sample.grade + 1) % 5) if sample.subset == "test" else sample
        for sample in data.manifest.samples
    ]
    changed = with_samples(data, samples)
    assert is_trained(changed)
    assert not is_predicted(changed)
    train_run(changed, cpu)
    assert weights_of(changed) == before


def test_a_changed_training_label_outdates_the_run(data):
    first = data.split.samples(data.manifest, "train")[0]
    samples = [
        replace(s, grade=(s.grade + 1) % 5) if s == first else s for s in data.manifest.samples
    ]
    changed = with_samples(data, samples)
    assert not is_trained(changed)
    with pytest.raises(FormatError, match="trained on other data"):
        is_predicted(changed)


def test_damaged_weights_do_not_count_as_a_finished_run(data):
    assert is_trained(data)
    (data.layout.model(data.run) / "weights.safetensors").write_bytes(weights_of(data)[:-4])
    assert not is_trained(data)


def test_a_network_too_large_for_the_device_is_explained(data, cpu, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(type(cpu), "place", run_out)
    with pytest.raises(TrainingError, match="smaller backbone"):
        train_run(data, cpu)


def test_the_best_epochs_weights_are_kept_even_across_a_resume(data, cpu, tmp_path, monkeypatch):
    snapshots, scores = [], iter([0.1, 0.9, KeyboardInterrupt, 0.3, None])

    def validate(learner, _):
        snapshots.append(learner.model.head[0].weight.detach().clone())
        if (value := next(scores)) is KeyboardInterrupt:
            raise value
        return {"qwk": value}

    def fit():
        learner = GraderLearner(mvgfdr(), replace(data.run.recipe, epochs=4), cpu)
        eyes = data.eyes("train"), data.eyes("validation")
        history = loop.fit(learner, *eyes, 0, Checkpoint(tmp_path, ""), "run")
        return best_epoch(history, "qwk"), learner.best_weights

    monkeypatch.setattr(GraderLearner, "validate", validate)
    with pytest.raises(KeyboardInterrupt):
        fit()
    epoch, weights = fit()
    assert epoch == 2
    assert torch.equal(weights["head.0.weight"], snapshots[1])
    assert not torch.equal(snapshots[1], snapshots[-1])


def test_a_loss_that_is_not_finite_stops_the_run_and_leaves_no_model(data, cpu):
    data.run = replace(data.run, recipe=replace(data.run.recipe, learning_rate=1e30))
    with pytest.raises(TrainingError, match=r"loss is nan at step \d of epoch 1.*learning_rate"):
        train_run(data, cpu)
    assert not data.layout.model(data.run).exists()


def test_a_checkpoint_of_other_data_is_not_resumed_and_a_damaged_one_is_named(tmp_path):
    Checkpoint(tmp_path, "old").save({"history": [1]})
    assert Checkpoint(tmp_path, "old").load()["history"] == [1]
    assert Checkpoint(tmp_path, "new").load() is None
    path = tmp_path / "checkpoint.pt"
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(FormatError, match=r"checkpoint\.pt is damaged"):
        Checkpoint(tmp_path, "old").load()


@pytest.mark.parametrize("batch_size", [1, 5])
def test_a_saved_model_gives_the_predictions_and_the_score_that_were_reported(data, batch_size):
    stored = RunPredictions.load(data.layout.predictions(data.run))
    probabilities, _ = infer(load_model(data.layout.model(data.run)), data.eyes("test"), batch_size)
    assert probabilities == pytest.approx(stored.test.probabilities, abs=1e-5)
    kept = stored.history[stored.record["model"]["epoch"] - 1]
    assert kept["validation_auc_macro"] == stored.validation.scores.summary["auc_macro"]


def test_the_history_has_the_high_nodes_mass_for_each_stage_and_epoch(data):
    history = read_history(data.layout.model(data.run) / "history.csv")
    assert [epoch["epoch"] for epoch in history] == [1, 2]
    for epoch in history:
        assert epoch["loss"] == pytest.approx(epoch["focal_loss"] + epoch["reconstruction_loss"])
        assert all(0.05 < epoch[f"high_mass_stage{stage}"] < 0.6 for stage in (1, 2, 3, 4))


def test_predictions_hold_no_real_id_and_keep_fellow_eyes_together(data):
    folder = data.layout.predictions(data.run)
    assert not any(b"synthetic-" in path.read_bytes() for path in folder.iterdir())
    patients = RunPredictions.load(folder).test.patients
    assert patients == [f"test-patient-{1 + eye // 2}" for eye in range(16)]


def test_an_epoch_shows_each_eye_once_with_its_label_in_even_batches(data):
    eyes = data.eyes("train")
    eyes.rows[0] = eyes.rows[1, 0] = ABSENT
    batches = list(training_batches(eyes, data.run.recipe, torch.device("cpu"), seed=0))
    shown = [pair for b in batches for pair in zip(b.ids, b.labels.tolist(), strict=True)]
    assert sorted(shown) == sorted(zip(eyes.ids[1:], eyes.labels[1:], strict=True))
    assert max(map(len, batches)) - min(map(len, batches)) <= 1
    (lacking,) = (b.images[~b.present] for b in batches if not b.present.all())
    assert len(lacking) == 1
    assert not lacking.any()
