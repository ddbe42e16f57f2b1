"""`fundusgraph plan`."""

import json
import shutil

import pytest

from fundusgraph.cli import main
from fundusgraph.core.formats import MEASUREMENT
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.planning.measuring import measure
from fundusgraph.planning.networks import networks_of
from fundusgraph.planning.text import as_text
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import Project


def plan(project, capsys, *flags):
    capsys.readouterr()
    assert main(["plan", *project.options, "--json", "--threads=1", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_its_estimate_of_the_disk_is_what_the_study_then_writes(finished, capsys):
    def written(pattern):
        return sum(path.stat().st_size for path in finished.output.glob(pattern))

    caches, weights = written("data/cache/*/images.npy"), written("models/*/weights.safetensors")
    done = plan(finished, capsys)
    assert (done["runs"], done["done"], sum(done["disk"].values())) == (6, 6, 0)
    shutil.rmtree(finished.output)
    ahead = plan(finished, capsys)
    assert [
        (row["name"], len(row["runs"]), row["done"]) for row in ahead["tables"]["main"]["rows"]
    ] == [
        ("single_view", 4, 0),
        ("mvgfdr", 2, 0),
    ]
    assert ahead["disk"]["image_caches"] == pytest.approx(caches, abs=200)
    # So small a network's file is a fifth header.
    assert 0.7 * weights < ahead["disk"]["weights"] < weights
    assert not finished.output.exists()


def test_it_names_what_is_missing_and_how_to_get_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    table = {"dataset": "drtid", "rows": ["mvgfdr"]}
    backbone = {"name": "pvt_medium"}
    project = Project(tmp_path).write_study(
        tables={"main": table}, models={"mvgfdr": {"method_recipe": {"backbone": backbone}}}
    )
    found = plan(project, capsys)
    assert (found["runs"], found["waiting"]) == (4, 2)
    assert found["tables"]["main"]["rows"][0]["lacks"] == "DRTiD is absent"
    text = as_text(found)
    assert "https://github.com/FDU-VTS/DRTiD" in text
    assert "releases/download/v2/pvt_medium.pth" in text


def test_hours_are_the_measured_pace_times_the_work_that_is_left(tmp_path, capsys):
    models = {"lost": {"model": "nowhere:Net"}}
    project = Project(tmp_path).write_study(
        models=models, tables={"main": {"rows": ["lost", "mvgfdr"]}}
    )
    found = plan(project, capsys, "--measure", "--steps=2")
    lost, ours = found["networks"]
    assert "nowhere:Net cannot be imported" in lost["failure"]
    records = map(MEASUREMENT.read, project.output.glob("measurements/*"))
    (pace,) = (record for record in records if "seconds" in record)
    # Two epochs of 80% of 32 eyes. The other 6 are graded after each and at the end, and the 16
    # test eyes with one view and with two.
    run_hours = (pace["seconds"] * 2 * 26 + pace["predict_seconds"] * (3 * 6 + 2 * 16)) / 3600
    assert ours["hours"] == pytest.approx(2 * run_hours)
    assert list(pace["job_hours"].values()) == [pytest.approx(run_hours)]
    assert "for 1 of 2 networks" in as_text(found)
    assert plan(project, capsys)["networks"] == found["networks"]


@pytest.mark.parametrize("write", [Project.write_lesion_study, Project.write_generation_study])
def test_segmenters_and_generators_are_measured_too(tmp_path, write):
    study = write(Project(tmp_path)).study()
    networks = networks_of(study, DatasetCounts(study.layout))
    kinds = {network.kind for network in networks}
    assert kinds in ({"segmenter", "grader"}, {"tuning", "sampling", "grader"})
    for network in networks:
        record = measure(network, study.layout, study.compute, 1, 1)
        assert record["seconds"] > 0
        assert 0 < record["stored_bytes"] < record["peak_bytes"]


def test_the_work_of_the_paper_study_follows_from_the_published_counts(tmp_path):
    settings = {"study": "paper", "results": str(tmp_path), "data_root": str(tmp_path)}
    study = load_study(Settings.load({**settings, "protocol": "paper"}), whole=True)
    items = {
        network.label: network.items for network in networks_of(study, DatasetCounts(study.layout))
    }
    assert items["MVGFDR, 224 px, 4 views"] == 5 * 100 * (6462 + 2 * 8763)
    assert items["DreamBooth, 512 px"] == 18 * 15_000 * 8


def test_it_notices_a_dataset_whose_photographs_are_mostly_absent(tmp_path, capsys):
    (folder := tmp_path / "data/MFIDDR").mkdir(parents=True)
    for subset, patients in (("train", range(8)), ("test", range(8, 10))):
        names = [f"{patient}_1_left" for patient in patients]
        lines = [f"{name},0,{name}_1,{name}_2,{name}_3,{name}_4" for name in names]
        header = "id,level,id1,id2,id3,id4"
        (folder / f"{subset}_fourpic_label.csv").write_text("\n".join([header, *lines]))
    (folder / "train").mkdir()
    published = {"train": [8, 0, 0, 0, 0], "test": [2, 0, 0, 0, 0]}
    project = Project(tmp_path).write_study(
        datasets={"mfiddr": {"published": published}},
        tables={"main": {"dataset": "mfiddr", "rows": ["mvgfdr"]}},
        figures={"map": None},
    )
    photographs = [folder / f"train/{n // 4}_1_left_{n % 4 + 1}.jpg" for n in range(20)]
    for path in photographs[:19]:
        path.touch()
    found = plan(project, capsys, "--budget=1h")
    assert "MFIDDR: Only 19 of 40 are there. Apply with the form" in as_text(found)
    assert found["tables"]["main"]["rows"][0]["lacks"] == "MFIDDR is mostly absent"
    assert (found["waiting"], found["budget"]["supposes_data"]) == (2, True)
    photographs[19].touch()
    assert plan(project, capsys)["mostly_absent"] == []
