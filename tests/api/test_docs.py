import re

import fundusgraph
from fundusgraph.api import grader, networks, segmenting
from fundusgraph.data.cache import ImageCache
from fundusgraph.data.findings import load_findings
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.readers.phantom import read_phantoms
from fundusgraph.data.splits import Split
from fundusgraph.grading import command
from fundusgraph.grading.quality import QualityCheck
from fundusgraph.grading.trained import open_models
from fundusgraph.metrics.analyses import load_analysis
from fundusgraph.metrics.archived import load_archived
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.reporting.listings import runs_frame, scores_frame, write_frame
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.study.ready import ready_quality
from fundusgraph.training.model_folder import load_model
from tests.helpers import REPOSITORY


def test_the_python_references_examples_run(trained, model, graph_model, photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    (demo := photos.parent / "results/demo").mkdir(parents=True)
    (demo / "models").symlink_to(trained.output / "models")
    write_frame(demo / "metrics.csv", scores_frame(study := trained.study(rows="mvgfdr")))
    write_frame(demo / "runs.csv", runs_frame(study))
    # Tiny models stand in for the ready ones, which take seconds for each photograph.
    predictor = fundusgraph.load(graph_model)._grader.reader.predictor
    monkeypatch.setattr(grader, "ready_grader", lambda: model)
    monkeypatch.setattr(command, "ready_grader", lambda: model)
    monkeypatch.setattr(segmenting, "ready_segmenters_on", lambda _: predictor)
    monkeypatch.setattr(networks, "ready_segmenters", lambda: predictor.spec)
    page, names = (REPOSITORY / "docs/python.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["frame"]["id"].tolist() == ["1_left", "1_right", "2_left", "2_right"]
    assert names["folders"][0].name == model.name
    assert names["confusions"].to_numpy().sum() == 792
    assert all(f"`{name}" in page or f".{name}" in page for name in fundusgraph.__all__)


def test_the_loaders_of_stored_formats_take_strings(lesion_study, graph_model):
    def folder(record):
        return str(next(lesion_study.output.rglob(f"{record}.json")).parent)

    assert Manifest.load(folder("manifest")).samples
    assert read_phantoms(folder("phantoms")).samples
    assert Split.load(folder("split")).parts
    assert ImageCache(folder("cache")).index
    assert load_findings(folder("findings"))
    assert load_analysis(folder("analysis"))
    assert RunPredictions.load(folder("predictions")).history
    assert load_archived(str(next(REPOSITORY.glob("results/reference/ready/runs/*")))).history
    assert QualityCheck.load(str(ready_quality())).weights
    assert load_model(str(graph_model)).context.grades == 5
    (bundle,) = open_models([str(graph_model)])
    spec = bundle.segmenters.networks[0]
    assert Segmenter.load(str(spec.weights), spec).spec.task == spec.task
