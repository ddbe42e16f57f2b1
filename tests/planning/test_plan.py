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
    (seconds,) = (record["seconds"] for record in records if "seconds" in record)
    # Two splits and two epochs, of 80% of 32 eyes.
    assert ours["hours"] == pytest.approx(seconds * 2 * 2 * 26 / 3600)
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
