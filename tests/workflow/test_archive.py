"""A study's archive: keeping runs, not training them again, and rebuilding tables from them."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import DataError
from fundusgraph.data.eyes import RunData
from fundusgraph.data.pseudonyms import keyed_order
from fundusgraph.metrics.analyses import load_analysis
from fundusgraph.metrics.archived import load_archived
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.stages import planned_items
from fundusgraph.study.archive import Archive, archive_notice
from tests.helpers import REPOSITORY, Project, drawn_eye, write_deepdrid
from tests.workflow.test_external import OTHER, TABLE

ADDED = {
    "datasets": {"other": OTHER},
    "tables": {"external": {**TABLE, "rows": ["mvgfdr"], "columns": ["qwk", "log_loss"]}},
}


def reference_of(project):
    return project.folder / "results/reference"


def command(project, name, *more):
    return main([name, *project.options, f"--reference={reference_of(project)}", *more])


def rebuild(project, *more):
    given = {**project.settings, "reference": reference_of(project)}
    return main(["rebuild", *(f"--{k}={v}" for k, v in given.items() if k != "data_root"), *more])


def study_of(project, **settings):
    return project.study(reference=str(reference_of(project)), **settings)


def planned(project, stage, **settings):
    return set(planned_items(study_of(project, **settings))[stage])


def cloned(project, folder):
    """Another machine, which has only the study file and the archive."""
    shutil.copytree(reference_of(project), folder / "results/reference")
    shutil.copy(project.folder / "tiny.yaml", folder)
    return Project(folder)


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture(scope="module")
def author(_finished, tmp_path_factory):
    """The tiny study with an external test set, archived with its outputs. Tests leave it alone."""
    project = Project(shutil.copytree(_finished.folder, tmp_path_factory.mktemp("author") / "copy"))
    assert not any(project.write_study(**ADDED).run("manifest", "split", "cache"))
    assert command(project, "predict", "--threads=1", "--keep=true") == 0
    assert rebuild(project, "--update") == 0
    return project


def test_the_order_follows_from_the_photographs_and_not_from_the_listing(author):
    study = study_of(author)
    data = RunData(study.layout, next(iter(study.trained.values())))
    manifest, eyes = data.manifest, data.split.samples(data.manifest, "test")

    def ids(manifest, eyes):
        return [eyes[index].id for index in keyed_order(manifest, eyes)]

    order = ids(manifest, eyes)
    assert sorted(order) == sorted(eye.id for eye in eyes) != order
    assert ids(replace(manifest, samples=manifest.samples[::-1]), eyes[::-1]) == order
    (unseen, *_) = data.split.samples(manifest, "train")[0].images
    assert ids(replace(manifest, checksums={**manifest.checksums, unseen: "0"}), eyes) != order


def test_each_archived_eye_keeps_its_own_numbers_and_nothing_names_it(author):
    study = study_of(author)
    archive, stored = Archive.of(study), b"".join(contents(reference_of(author)).values())
    for run in study.runs.values():
        data = RunData(study.layout, run)
        order = keyed_order(data.manifest, data.split.samples(data.manifest, "test"))
        local, kept = (
            RunPredictions.load(study.layout.predictions(run)),
            load_archived(archive.run(run)),
        )
        assert kept.test.labels.tolist() == local.test.labels[order].tolist()
        assert kept.test.by_views.keys() == local.test.by_views.keys()
        for count, probabilities in local.test.by_views.items():
            np.testing.assert_array_equal(kept.test.by_views[count], probabilities[order])
        assert kept.test.patients == [f"test-patient-{1 + n // 2}" for n in range(len(order))]
        assert kept.history == local.history
        shown = run == study.figures["map"].rows[0].runs[1][0]
        assert kept.embeddings.shape == (len(order), 2 * shown)
        secrets = [*data.manifest.checksums.values(), "synthetic-t", str(author.folder)]
        assert not [secret for secret in secrets if secret.encode() in stored]


def test_make_tables_in_a_bare_clone_gives_the_same_bytes_without_torch(author, tmp_path):
    clone = cloned(author, tmp_path / "clone")
    # The package takes its shipped studies from beside its source.
    for name in ("src", "config", "workflow"):
        shutil.copytree(REPOSITORY / name, clone.folder / name)
    subprocess.run(["git", "init", "--quiet"], cwd=clone.folder, check=True)
    (clone.folder / ".dvc").mkdir()
    shutil.copy(REPOSITORY / ".dvc/config", clone.folder / ".dvc")
    shutil.move(clone.folder / "tiny.yaml", clone.folder / "config/studies")
    (clone.folder / "src/torch.py").write_text("raise ImportError")
    programs = f"BIN={Path(sys.executable).parent}"
    done = subprocess.run(
        ["make", "--file", REPOSITORY / "Makefile", "pull", "tables", programs, "LIGHT="],
        cwd=clone.folder,
        env={
            **os.environ,
            "PYTHONPATH": str(clone.folder / "src"),
            "PYTHONHASHSEED": "1",
            "DVC_SITE_CACHE_DIR": str(tmp_path / "dvc"),
        },
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "no DVC remote" in done.stdout
    assert "13 of its 13 files match results/reference/tiny byte for byte" in done.stderr
    assert contents(reference_of(clone)) == contents(reference_of(author))


def test_a_changed_output_fails_the_comparison_and_rounding_is_named(author, tmp_path, capsys):
    clone = cloned(author, tmp_path)
    path = reference_of(clone) / "tiny/tables/external.csv"
    text, value = path.read_bytes(), next(read_csv(path))["log_loss_mean"]
    for factor, status, words in ((1 + 1e-7, 0, "only by rounding"), (1.001, 1, "do not match")):
        path.write_bytes(text.replace(value.encode(), str(float(value) * factor).encode()))
        assert rebuild(clone) == status
        assert "tables/external.csv" in capsys.readouterr().err.split(words)[1]


def test_another_machine_trains_only_what_is_lacking_and_completes_the_archive(author, tmp_path):
    clone, theirs = cloned(author, tmp_path), study_of(author)
    lacking = theirs.tables["main"].rows[0].runs[2][0]
    shutil.rmtree(Archive.of(study_of(clone)).run(lacking))
    assert rebuild(clone, "--update") == 0
    table = reference_of(clone) / "tiny/tables/main.csv"
    assert [row["splits"] for row in read_csv(table)] == ["1", "2"]
    before = contents(reference_of(clone) / "tiny/runs")

    done = clone.snakemake("keep=true")
    assert done.returncode == 0, done.stdout
    assert [path.name for path in (clone.output / "models").iterdir()] == [lacking.id]
    ours = study_of(clone)
    for run in (run for run in ours.runs.values() if run.id != lacking.id):
        for name in ("test.csv", "validation.csv", "history.csv", "predictions.json"):
            restored, first = (study.layout.predictions(run) / name for study in (ours, theirs))
            assert restored.read_bytes() == first.read_bytes()
    assert before.items() < contents(reference_of(clone) / "tiny/runs").items()
    assert rebuild(clone, "--update") == 0
    rows = read_csv(reference_of(clone) / "tiny/statistics.csv")
    assert {row["paired_splits"] for row in rows if row["model"] == "single_view"} == {"2"}
    assert "Nothing to be done" in clone.snakemake().stdout


def test_keeping_and_updating_leave_a_users_file_as_it_was(author, tmp_path, capsys):
    ours = Project(shutil.copytree(author.folder, tmp_path / "copy"))
    (mine := reference_of(ours) / "tiny/tables/mine.md").write_text("My notes")
    assert [command(ours, "keep"), rebuild(ours, "--update")] == [0, 0]
    assert mine.read_text() == "My notes"
    assert "mine.md" in capsys.readouterr().err


def test_a_model_is_trained_where_its_weights_are_needed(author, tmp_path):
    clone = cloned(author, tmp_path)
    study = study_of(clone)
    first, second = (runs[0].id for runs in study.figures["map"].rows[0].runs.values())
    assert planned(clone, "train") == planned(clone, "cache") == set()
    assert planned(clone, "restore") == study.runs.keys()
    assert planned(clone, "train", rows="mvgfdr", splits=1) == {first}
    assert planned(clone, "train", splits=2) == {second}  # Its t-SNE is not archived.
    external = study.tables["external"].rows[0].runs[1][0]
    shutil.rmtree(Archive.of(study).run(external))
    assert planned(clone, "train") == {first}
    assert planned(clone, "predict") == {first, external.id}


def test_other_starting_weights_get_their_own_runs(author, tmp_path, capsys):
    copy = Project(shutil.copytree(author.folder, tmp_path / "copy"))
    first = copy.study().layout.model(copy.study().figures["map"].rows[0].runs[1][0])
    shutil.copytree(first, start := tmp_path / "start")
    copy.write_study(**ADDED, models={"mvgfdr": {"start_from": str(start)}})
    assert command(copy, "keep") == 0
    assert "trains its own" not in archive_notice(study_of(copy), ())
    (start / "weights.safetensors").write_bytes(b"other")
    assert "your files of start, so the study trains its own" in archive_notice(study_of(copy), ())
    assert command(copy, "keep") == 1
    assert "cannot join them" in capsys.readouterr().err


def test_a_second_training_replaces_the_archived_one_only_whole(author, tmp_path, capsys):
    copy = Project(shutil.copytree(author.folder, tmp_path / "copy"))
    study = study_of(copy)
    archive, external = Archive.of(study), study.tables["external"].rows[0].runs[2][0]
    shutil.rmtree(study.layout.model(external))
    assert copy.run("train", "predict") == [0, 0]
    assert command(copy, "keep") == 0
    assert "keeps its earlier predictions" in capsys.readouterr().err
    assert contents(reference_of(copy)) == contents(reference_of(author))
    shutil.rmtree(archive.run(external))
    assert command(copy, "keep") == 0
    assert "was trained again" in capsys.readouterr().err
    assert not any(archive.differs(study.layout, run) for run in study.runs.values())
    assert archive.has_run(external)


def test_the_two_orders_are_never_paired(author, tmp_path, capsys):
    copy = Project(shutil.copytree(author.folder, tmp_path / "copy"))
    run = copy.study().tables["main"].rows[1].runs[1][0].id
    source = copy.folder / "results/rebuilt/tiny/predictions" / run
    shutil.copytree(source, copy.output / "predictions" / run, dirs_exist_ok=True)
    assert command(copy, "table", "main") == 1
    assert "different versions" in capsys.readouterr().err


def test_other_files_get_their_own_runs_and_never_join_the_archive(tmp_path, capsys):
    project = Project(tmp_path).write_study(
        splits=1,
        tables={"main": {"dataset": "deepdrid", "rows": ["mvgfdr"]}},
        figures={"map": None},
    )
    patients = {n: (n % 5, n % 5) for n in range(1, 11)}
    folder = write_deepdrid(tmp_path / "data/DeepDRiD", patients, {20: (0, 1), 21: (2, 3)})
    for seed, path in enumerate(sorted(folder.rglob("*.jpg"))):
        Image.fromarray(drawn_eye(seed)).save(path)
    assert not any(project.run("manifest", "split", "cache", "train", "predict"))
    assert command(project, "keep") == 0
    before = contents(reference_of(project))
    shutil.rmtree(project.output)
    assert planned(project, "train") == set()

    # A change that keeps the file's size is found only by the exact checksum.
    picture = next(folder.rglob("1_l1.jpg"))
    picture.write_bytes(picture.read_bytes().replace(b"JFIF\0\1\1", b"JFIF\0\1\2"))
    assert not any(project.run("manifest", "split"))
    assert [command(project, "restore"), command(project, "keep")] == [1, 1]
    assert "other photographs or labels than yours" in capsys.readouterr().err

    picture.write_bytes(picture.read_bytes() + b"\0")
    assert planned(project, "train") == study_of(project).runs.keys()
    assert "trains its own" in archive_notice(study_of(project), ())
    with pytest.raises(DataError, match="cannot join them"):
        archive_notice(study_of(project, keep=True), ())
    assert contents(reference_of(project)) == before


def test_lesion_analyses_are_archived_and_spare_the_segmenters(segmented, tmp_path):
    assert [command(segmented, "keep"), rebuild(segmented, "--update")] == [0, 0]
    clone = cloned(segmented, tmp_path / "clone")
    for stage in ("segmenter", "score", "findings", "train", "explain"):
        assert planned(clone, stage) == set()
    assert not any([*clone.run("manifest", "split"), command(clone, "restore"), rebuild(clone)])
    ours, theirs = study_of(clone), study_of(segmented)
    archive = Archive.of(ours)
    for spec in ours.analyses.values():
        restored, first = (load_analysis(study.layout.analysis(spec)) for study in (ours, theirs))
        if spec.kind == "degradation":
            kept = load_analysis(archive.analysis(spec))
            assert (
                kept["labels"].tolist() == load_archived(archive.run(spec.run)).test.labels.tolist()
            )
            np.testing.assert_equal(restored, first)
        else:
            rows = [
                sorted(map(repr, zip(*values.values(), strict=True)))
                for values in (restored, first)
            ]
            assert rows[0] == rows[1]
    scores = ours.layout.segmenter_scores(*ours.scored_sets.values())
    assert json.loads((scores / "scores.json").read_text())["tests"]

    shutil.rmtree(archive.analysis(spec))
    assert planned(clone, "train") == ours.runs.keys()
    assert planned(clone, "explain") == ours.analyses.keys()
    assert planned(clone, "segmenter") == ours.segmenters.keys()
