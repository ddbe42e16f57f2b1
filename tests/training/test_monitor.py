"""What a run shows while it trains: a line for each epoch, and curves for TensorBoard."""

import struct
from collections import defaultdict

import pytest
from tensorboardX.proto.event_pb2 import Event

from fundusgraph.core.progress import BRIEF
from fundusgraph.metrics.history import read_history
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.run_names import variant_name
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.loop import Learner, fit
from fundusgraph.training.monitor import Monitor


def read_curves(folder):
    """Every point in the folder's event files, as (step, value) by tag."""
    curves = defaultdict(list)
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            # A record is its length and then the event, each followed by a checksum.
            while header := file.read(12):
                event = Event.FromString(file.read(struct.unpack("<QI", header)[0] + 4)[:-4])
                for value in event.summary.value:
                    curves[value.tag].append((event.step, value.simple_value))
    return curves


class Scripted(Learner):
    """A learner whose epoch n has the loss 1 / 2^n and the QWK n / 4."""

    recipe = Recipe(epochs=3)

    def __init__(self, on_epoch=lambda number: None):
        self.on_epoch = on_epoch

    def steps_per_epoch(self, data):
        return 1

    def start_epoch(self, data, epoch, seed):
        self.number = epoch + 1
        self.on_epoch(self.number)
        return iter([[0]])

    def step(self, batch, rate):
        return {"loss": 0.5**self.number}

    def validate(self, data):
        return {"accuracy": 1.0, "kappa": 0.0, "qwk": self.number / 4, "auc_macro": None}

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def train(folder, learner, users_model=False):
    monitor = Monitor("data/row", folder, users_model)
    fit(learner, None, None, 0, Checkpoint(folder, ""), "id", monitor)


def test_curves_grow_during_training_and_resuming_doubles_no_point(tmp_path):
    def interrupt(number):
        assert len(read_curves(tmp_path / "data/row")["train/loss"]) == number - 1
        if number == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, Scripted(interrupt))
    for _ in ("resumed", "trained anew"):
        train(tmp_path, Scripted())
        curves = read_curves(tmp_path / "data/row")
        assert curves["train/loss"] == [(1, 0.5), (2, 0.25), (3, 0.125)]
        assert curves["validation/qwk"] == [(1, 0.25), (2, 0.5), (3, 0.75)]
        assert "validation/auc_macro" not in curves
        Checkpoint(tmp_path, "").path.unlink()


@pytest.mark.parametrize(("brief", "users_model", "count"), [(0, 0, 3), (1, 0, 0), (1, 1, 3)])
def test_each_epoch_prints_its_scores(tmp_path, capsys, monkeypatch, brief, users_model, count):
    if brief:
        monkeypatch.setenv(BRIEF, "1")
    train(tmp_path, Scripted(), users_model)
    lines = [line.rpartition(",")[0] for line in capsys.readouterr().err.splitlines()]
    expected = [
        "data/row: 33%, epoch 1 of 3, loss 0.500, validation qwk 0.250, accuracy 1.000",
        "data/row: 67%, epoch 2 of 3, loss 0.250, validation qwk 0.500, accuracy 1.000",
        "data/row: 100%, epoch 3 of 3, loss 0.125, validation qwk 0.750, accuracy 1.000",
    ]
    assert lines == expected[:count]


def test_graders_and_segmenters_curves_are_their_histories(segmented):
    study = segmented.study()
    (run,), (_, disc, _) = study.trained.values(), study.segmenters.values()
    for name, folder, score in (
        (f"lesion_phantom/paragraph/split1-{run.id[-12:-6]}", study.layout.model(run), "qwk"),
        (f"segmenters/{disc.id}", study.layout.segmenter(disc), "disc_dice"),
    ):
        history = read_history(folder / "history.csv")
        assert read_curves(segmented.output / "tensorboard" / name)[f"validation/{score}"] == [
            (number, pytest.approx(history[number - 1][f"validation_{score}"])) for number in (1, 2)
        ]


def test_a_name_holds_the_settings_in_which_a_rows_runs_differ(finished):
    study = finished.study(splits=1)
    assert [variant_name(study, run) for run in study.trained.values()] == [
        "phantom/single_view/view=1",
        "phantom/single_view/view=2",
        "phantom/mvgfdr",
    ]
