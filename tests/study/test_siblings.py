import json
import shutil
import threading

import pytest

from fundusgraph.cli import main
from fundusgraph.core.formats import MODEL
from fundusgraph.core.hashing import file_digest
from fundusgraph.data.eyes import RunData
from fundusgraph.stages import STAGES
from fundusgraph.study import siblings
from fundusgraph.study.layout import Layout
from fundusgraph.training.status import is_trained, shared_model

ONE_RUN = ("--rows=mvgfdr", "--splits=1")


def run_second(project, *stages, options=()):
    """Run the stages of a copy of the project's study, which is named `second`."""
    path = shutil.copy(project.folder / "tiny.yaml", project.folder / "second.yaml")
    options = [*project.options, f"--study={path}", "--threads=1", *options]
    assert not any(main([stage, *options]) for stage in stages)
    return project.output.with_name("second")


def contents(folder, *patterns):
    files = (file for pattern in patterns for file in folder.glob(pattern))
    return {file.relative_to(folder): file_digest(file) for file in files if file.is_file()}


def copy_data(project, *kinds):
    """Give the second study these kinds of the first one's data, which is quicker than drawing."""
    for kind in kinds:
        shutil.copytree(
            project.output / "data" / kind, project.folder / "results/second/data" / kind
        )


@pytest.fixture
def pair(finished):
    """One run's data in the finished study, and in a second one that has not trained it."""
    run_second(finished)
    copy_data(finished, "manifests", "splits", "cache")
    names = (str(finished.folder / name) for name in ("tiny.yaml", "second.yaml"))
    studies = (finished.study(study=name, rows="mvgfdr", splits=1) for name in names)
    return [RunData(study.layout, *study.runs.values()) for study in studies]


def test_a_second_study_copies_the_segmenters_and_the_run_on_them(segmented, capsys):
    copy_data(segmented, "manifests", "checks", "splits", "cache")
    second = run_second(segmented, "segmenter", "findings", "train")
    assert capsys.readouterr().err.count("copied from") == 4
    patterns = ("segmenters/*/*", "models/*/model.json", "models/*/weights.safetensors")
    assert contents(second, *patterns) == contents(segmented.output, *patterns)


def test_a_second_study_copies_the_generators_and_their_pictures(generated, monkeypatch):
    for name in ("_pretrain", "_train", "Synthesiser"):
        monkeypatch.setattr(f"fundusgraph.generation.stages.{name}", pytest.fail)
    copy_data(generated, "manifests", "checks")
    second = run_second(generated, "base", "generator", "generate")
    patterns = ("generators/**/*", "data/generated/*/*/*.png")
    assert contents(second, *patterns) == contents(generated.output, *patterns) != {}


def test_a_copy_outlives_whatever_happens_to_the_original(finished, pair):
    first, second = pair
    run_second(finished, "train", options=ONE_RUN)
    assert MODEL.read(second.layout.model(second.run)) == MODEL.read(first.layout.model(first.run))
    (first.layout.model(first.run) / "weights.safetensors").write_bytes(b"overwritten in place")
    shutil.rmtree(finished.output)
    assert is_trained(second)


@pytest.mark.parametrize("fault", ["checksum", "grades", "weights", "record"])
def test_a_run_of_the_same_id_is_not_taken_if_it_is_of_other_data_or_damaged(pair, fault):
    first, second = pair
    folder = first.layout.model(first.run)
    if fault in ("weights", "record"):
        (folder / ("model.json" if fault == "record" else "weights.safetensors")).write_text("x")
    else:
        MODEL.path(folder).write_text(json.dumps({**MODEL.read(folder), fault: ["other"]}))
    assert not shared_model(second).copy()
    assert not second.layout.model(second.run).exists()


def test_a_forced_run_is_trained_anew_and_the_other_study_is_untouched(finished, pair, capsys):
    _, second = pair
    before = contents(finished.output, "models/*/*"), finished.times("models/*/*")
    run_second(finished, "train", options=ONE_RUN)
    STAGES["train"].discard(second.layout, second.run)
    capsys.readouterr()
    run_second(finished, "train", options=ONE_RUN)
    assert "copied from" not in capsys.readouterr().err
    assert is_trained(second)
    assert (contents(finished.output, "models/*/*"), finished.times("models/*/*")) == before
    # The force is spent.
    shutil.rmtree(second.layout.model(second.run))
    run_second(finished, "train", options=ONE_RUN)
    assert "copied from" in capsys.readouterr().err


def test_a_copy_sets_aside_the_model_that_it_replaces(finished, pair):
    _, second = pair
    (folder := second.layout.model(second.run)).mkdir(parents=True)
    (folder / "weights.safetensors").write_text("trained on earlier data")
    (kept,) = run_second(finished, "train", options=ONE_RUN).glob("superseded/*/weights.*")
    assert kept.read_text() == "trained on earlier data"
    assert is_trained(second)


def test_of_two_studies_that_run_at_once_one_trains_and_the_other_waits(tmp_path, monkeypatch):
    trained, waiting = [], threading.Event()
    monkeypatch.setattr("fundusgraph.core.locks.say", lambda notice: waiting.set())

    def obtain(name):
        layout = Layout(tmp_path / name, tmp_path)
        folder = layout.root / "models/run"

        def train():
            trained.append(name)
            assert waiting.wait(60)
            MODEL.write(folder, {"checksum": "data"})
            for file in MODEL.files:
                (folder / file).write_text(name)

        siblings.SharedNetwork(layout, MODEL, folder, "data", lambda _: True).copy_or_train(train)

    threads = [threading.Thread(target=obtain, args=[name]) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(trained) == 1
    assert [file.read_text() for file in tmp_path.glob("*/models/run/weights.*")] == trained * 2
