"""From an author, through real DVC and a folder as the remote, to a reviewer."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import DataError
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.layout import Layout
from fundusgraph.study.preflight import require_inputs
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import REPOSITORY

DATASETS = yaml.safe_load((REPOSITORY / "config/datasets.yaml").read_text())
FOLDERS = [f"data/{entry['folder']}" for entry in DATASETS.values() if "folder" in entry]
SHARED = {"data/DeepDRiD", "data/IDRiD"}
RESTRICTED = {
    *FOLDERS,
    *(f"results/tiny/{name}" for name in ("generators", "segmenters", "data/generated")),
} - SHARED
REBUILD = ("--cores", "2", "--forceall", "--config", "from_predictions=true")


def call(folder, *command, status=0, **variables):
    """Run a command. DVC's settings and cache lie beside the folder, apart from the user's."""
    places = ("SITE_CACHE", "GLOBAL_CONFIG", "SYSTEM_CONFIG")
    variables |= {f"DVC_{name}_DIR": str(folder.parent / name) for name in places}
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "DVC_NO_ANALYTICS": "1", **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def dvc(folder, *arguments):
    return call(folder, sys.executable, "-m", "dvc", *arguments)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def start(folder, study):
    assert main(["init", str(folder)]) == 0
    edit(folder / "config/config.yaml", "study: demo", f"study: {study}")
    edit(folder / "config/config.yaml", "download: true", "download: false")
    call(folder, "git", "init", "--quiet")
    dvc(folder, "remote", "add", "--default", "store", folder.parent / "remote")


def commit(folder):
    call(folder, "git", "add", "--all")
    call(folder, "git", "-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "-m", "A")


def clone(author, folder, *parts):
    call(author, "git", "clone", author, folder)
    dvc(folder, "pull", *parts)
    times = random.Random(0)
    for path in sorted(folder.rglob("*")):
        os.utime(path, (times.uniform(1e9, 1.7e9),) * 2)
    return folder


def rebuild(folder, status=0):
    blocker = folder.parent / "without_torch"
    blocker.mkdir(exist_ok=True)
    (blocker / "torch.py").write_text("raise ImportError('a reviewer has no torch')")
    command = (sys.executable, "-m", "snakemake", *REBUILD)
    return call(folder, *command, status=status, PYTHONPATH=str(blocker))


def files(folder, pattern="**/*"):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.glob(pattern)
        if path.is_file()
    }


@pytest.fixture(scope="module")
def author(_finished, tmp_path_factory):
    """A repository that has pushed, with a file in IDRiD's and in each restricted folder."""
    folder = tmp_path_factory.mktemp("published") / "author"
    start(folder, "tiny")
    shutil.copy(_finished.folder / "tiny.yaml", folder / "config/studies")
    shutil.copytree(_finished.output, folder / "results/tiny")
    (folder.parent / "disk").mkdir()
    (folder / "data").symlink_to(folder.parent / "disk")
    (folder / ".git/info/exclude").write_text("/data\n")
    for name in (*RESTRICTED - {"data/MFIDDR"}, "data/IDRiD"):
        (folder / name).mkdir(parents=True)
        (folder / name / "picture").write_text(name)
    (folder / ".venv").mkdir()
    (folder / ".venv/bin").symlink_to(Path(sys.executable).parent)
    # As from a shell in which no environment is active.
    call(folder, ".venv/bin/dvc", "repro", PATH=os.defpath)
    dvc(folder, "push")
    commit(folder)
    return folder


@pytest.fixture(scope="module")
def _reviewer(author):
    return clone(author, author.parent / "reviewer", "predictions")


@pytest.fixture
def reviewer(_reviewer, tmp_path):
    return shutil.copytree(_reviewer, tmp_path / "reviewer")


def test_predictions_alone_give_the_same_tables_and_figure(author, reviewer):
    theirs, ours = author / "results/tiny", reviewer / "results/tiny"
    assert {path.name for path in ours.iterdir()} == {"predictions", "scores.json"}
    assert not (reviewer / "data").exists()
    rebuild(reviewer)
    for pattern, count in (("tables/*", 3), ("figures/*.png", 1), ("scores.json", 1)):
        assert files(ours, pattern) == files(theirs, pattern)
        assert len(files(ours, pattern)) == count


def test_repro_keeps_finished_models(author, finished):
    assert files(author / "results/tiny/models") == files(finished.output / "models")


def test_metrics_show_gives_the_mean_over_the_splits(author):
    shown = json.loads(dvc(author, "metrics", "show", "--json"))
    scores = shown[""]["data"]["results/tiny/scores.json"]["data"]["phantom"]
    rows = read_csv(author / "results/tiny/metrics.csv")
    aucs = [float(r["value"]) for r in rows if (r["model"], r["metric"]) == ("mvgfdr", "auc_macro")]
    assert scores["synthetic"] is True
    assert scores["models"].keys() == {"single_view", "mvgfdr"}
    assert scores["models"]["mvgfdr"]["auc_macro"] == round(statistics.fmean(aucs), 4)


def test_a_bare_pull_brings_all_that_may_be_shared_and_no_cache(author, tmp_path):
    ours = clone(author, tmp_path / "colleague")
    kept = ("predictions", "models", "data/phantoms")
    expected = files(author, "results/tiny/scores.json")
    expected[Path("results/tiny/datasets/IDRiD/picture")] = b"data/IDRiD"
    for part in kept:
        expected |= files(author, f"results/tiny/{part}/**/*")
    assert files(ours, "data/**/*") | files(ours, "results/**/*") == expected
    layout = Layout(ours / "results/tiny", ours / "data")
    idrid = DatasetSpec("idrid", "IDRiD", "idrid", 1, (), folder="IDRiD")
    assert layout.source(idrid) == ours / "results/tiny/datasets/IDRiD"


def test_a_forced_pull_leaves_the_reviewers_datasets(author, reviewer):
    for name in SHARED:
        (reviewer / name).mkdir(parents=True)
        (reviewer / name / "mine").write_text(name)
    before = files(reviewer, "data/**/*")
    dvc(reviewer, "pull", "--force")
    assert files(reviewer, "data/**/*") == before
    assert [path.name for path in (reviewer / "results/tiny/datasets").iterdir()] == ["IDRiD"]
    assert not (author / "data/IDRiD/picture").is_symlink()
    assert not (author / "data/DeepDRiD").exists()


def test_a_study_that_was_run_elsewhere_is_published_with_its_weights(finished, tmp_path):
    start(author := tmp_path / "author", "tiny")
    shutil.copy(finished.folder / "tiny.yaml", author / "config/studies")
    shutil.copytree(finished.output, author / "results/tiny")
    (author / "results/tiny/scores.json").write_text("{}")
    programs, makefile = Path(sys.executable).parent, REPOSITORY / "Makefile"
    call(author, "make", "--file", makefile, "publish", f"BIN={programs}", "LIGHT=")
    commit(author)
    ours = clone(author, tmp_path / "colleague", "weights")
    assert files(ours / "results/tiny/models") == files(finished.output / "models")


def test_restricted_files_reach_the_remote_only_after_the_documented_edit(author, tmp_path):
    def pushed(remote):
        stored = set(files(remote).values())
        return {name for name in (*RESTRICTED, *SHARED) if name.encode() in stored}

    assert pushed(author.parent / "remote") == {"data/IDRiD"}
    copy = shutil.copytree(author, tmp_path / "author", symlinks=True)
    edit(copy / "dvc.yaml", "cache: false", "cache: true")
    dvc(copy, "remote", "add", "--default", "private", tmp_path / "remote")
    dvc(copy, "repro", "--single-item", "datasets", "weights")
    dvc(copy, "push")
    assert pushed(tmp_path / "remote") == RESTRICTED - {"data/MFIDDR"} | {"data/IDRiD"}


def test_empty_folders_are_not_taken_for_datasets(tmp_path):
    def lacks():
        settings = {"data_root": str(tmp_path / "data"), "results": str(tmp_path / "results")}
        paper, public = (
            load_study(Settings.load({**settings, "study": name, "download": False}))
            for name in ("paper", "open")
        )
        with pytest.raises(DataError, match="DeepDRiD is not at") as refusal:
            require_inputs(public)
        return paper.absences, list(paper.runs), str(refusal.value)

    before = lacks()
    for name in FOLDERS:
        (tmp_path / name).mkdir(parents=True)
    assert lacks() == before
    assert "MFIDDR" in before[0]


def run_folder(reviewer, split):
    (folder,) = reviewer.glob(f"results/tiny/predictions/phantom-mvgfdr-split{split}-*")
    return folder


def table_error(reviewer, capsys):
    """Return the error of the table rule's command, which starts sooner than the workflow."""
    folders = (f"--config-dir={reviewer / 'config'}", f"--results={reviewer / 'results'}")
    assert main(["table", "--from-predictions=true", *folders]) == 1
    return capsys.readouterr().err


def test_a_missing_prediction_is_named(reviewer):
    shutil.rmtree(folder := run_folder(reviewer, 2))
    assert f"mvgfdr, split 2: results/tiny/predictions/{folder.name}" in rebuild(reviewer, 1)


def test_a_changed_setting_names_the_rows_that_it_makes_stale(reviewer):
    edit(reviewer / "config/studies/tiny.yaml", "nodes: 8", "nodes: 4")
    message = rebuild(reviewer, 1)
    assert "mvgfdr, split 1" in message
    assert "single_view" not in message


def test_predictions_of_another_run_are_named(reviewer, capsys):
    first, second = (run_folder(reviewer, split) for split in (1, 2))
    shutil.copytree(first, second, dirs_exist_ok=True)
    message = table_error(reviewer, capsys)
    assert f"{second.name}/phantom holds the predictions of another run" in message


def test_predictions_of_other_data_are_named(reviewer, capsys):
    folder = run_folder(reviewer, 2)
    record = folder / "phantom/predictions.json"
    edit(record, json.loads(record.read_text())["dataset_checksum"], "0" * 64)
    assert f"{folder.name} rest on different versions of the data" in table_error(reviewer, capsys)


def test_the_whole_demo_is_rebuilt_from_its_predictions(tmp_path):
    if not os.environ.get("FUNDUSGRAPH_DEMO"):
        pytest.skip("set FUNDUSGRAPH_DEMO to the results folder of a finished demo")
    theirs, author = Path(os.environ["FUNDUSGRAPH_DEMO"]) / "demo", tmp_path / "author"
    start(author, "demo")
    shutil.copytree(theirs / "predictions", author / "results/demo/predictions")
    shutil.copy(theirs / "scores.json", author / "results/demo")
    dvc(author, "commit", "--force", "predictions")
    dvc(author, "push", "predictions")
    commit(author)
    rebuild(reviewer := clone(author, tmp_path / "reviewer", "predictions"))
    ours = reviewer / "results/demo"
    assert files(ours, "tables/*") == files(theirs, "tables/*")
    assert len(files(ours, "tables/*")) == 3 * 13
    drawn, wanted = files(ours, "figures/*.png"), files(theirs, "figures/*.png")
    assert drawn.keys() == wanted.keys()
    figures = load_study(Settings.load({"study": "demo"})).figures
    differing = {figures[name.stem].kind for name in wanted if drawn[name] != wanted[name]}
    assert differing <= {"views", "bands", "high_nodes"}
