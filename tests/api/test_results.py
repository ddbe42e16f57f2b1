import subprocess
import sys

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import cohen_kappa_score

import fundusgraph
from fundusgraph.core.errors import ConfigError, FormatError
from fundusgraph.reporting.listings import runs_frame, scores_frame, write_frame
from tests.helpers import REPOSITORY


def kappa(eyes):
    return cohen_kappa_score(eyes["label"], eyes["prediction"], weights="quadratic")


def test_the_package_imports_nothing_and_results_need_no_torch(tmp_path):
    code = """if True:
        import sys
        import fundusgraph
        assert {"load", "create_model"} <= set(dir(fundusgraph))
        assert not hasattr(fundusgraph, "lode")
        assert not {"numpy", "pandas", "PIL", "fundusgraph.api"} & set(sys.modules)
        sys.modules["torch"] = None
        print(fundusgraph.load_results("ready"))
    """
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "patch_grader" in run.stdout, run.stderr
    assert all(getattr(fundusgraph, name).__name__ == name for name in fundusgraph.__all__)


def test_the_reference_studies_predictions_give_their_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = fundusgraph.load_results("open")
    assert results.folder == REPOSITORY / "results/reference/open"
    table = results.tables["mvgfdr_table2"].set_index("model")
    headline = results._headline().sort_index().loc["deepdrid", "deepdrid"]
    for model in ("single_view", "mvgfdr"):
        assert kappa(results.predictions(model)) == pytest.approx(table["qwk_mean"][model])
        assert headline["qwk"][model] == pytest.approx(table["qwk_mean"][model])
    assert results.history("mvgfdr")["split"].unique().tolist() == [1, 2, 3, 4, 5]
    assert results.statistics["difference_low"].min() < 0
    with pytest.raises(FormatError, match="fundusgraph rebuild"):
        results.predictions("mean_of_all")
    with pytest.raises(FormatError, match="rows=mvgfdr"):
        results.model_folders("mvgfdr")
    with pytest.raises(ConfigError, match="Did you mean 'mvgfdr'"):
        results.predictions("mvgfrd")

    ready = fundusgraph.load_results("ready")
    scores = ready.scores.query("metric == 'qwk' and dataset == 'both'").set_index("test_dataset")
    eyes = ready.predictions("patch_grader@both", "idrid")
    assert kappa(eyes) == pytest.approx(scores["value"]["idrid"])
    with pytest.raises(ConfigError, match="deepdrid and idrid"):
        ready.predictions("patch_grader@both")

    (tmp_path / "results/open").mkdir(parents=True)
    with pytest.raises(FormatError, match="Run the study to its end"):
        fundusgraph.load_results("open")


def test_a_study_of_ones_own_opens_by_name_file_or_folder(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    study, names = (
        finished.study(),
        {"model": {"single_view": "=<i>"}, "dataset": {"phantom": "007"}},
    )
    scores, runs = scores_frame(study), runs_frame(study)
    write_frame(study.layout.metrics, scores := scores.replace(names))
    write_frame(study.layout.runs, runs)
    for place in ("tiny", "tiny.yaml", "results/tiny", finished.output):
        results = fundusgraph.load_results(place)
        assert results.folder == finished.output
    pd.testing.assert_frame_equal(results.scores.astype(object), scores.astype(object))
    pd.testing.assert_frame_equal(results.runs, runs)
    by_split = results.predictions("mvgfdr").groupby("split")
    expected = scores.query("model == 'mvgfdr' and metric == 'qwk'")["value"].tolist()
    assert [kappa(eyes) for _, eyes in by_split] == pytest.approx(expected)
    page = BeautifulSoup(results._repr_html_(), "html.parser")
    assert (page.i, "=<i>" in page.text, "SYNTHETIC" in page.text) == (None, True, True)

    scores = scores_frame(study)
    write_frame(study.layout.metrics, scores.assign(metric="validation_" + scores["metric"]))
    with pytest.raises(ConfigError, match="part='validation'"):
        results.predictions("mvgfdr")
    assert results.predictions("mvgfdr", part="validation")["id"][0] == "validation-eye-1"
    scores.to_csv(study.layout.metrics, sep=";")
    with pytest.raises(FormatError, match=r"metrics\.csv has no column"):
        repr(results)
