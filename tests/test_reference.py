"""The README's figures follow from the committed confusion matrices, without any data."""

import re
from collections import defaultdict

import numpy as np
import pytest

from fundusgraph.core.csvfile import read_csv
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import REPOSITORY

REFERENCE = REPOSITORY / "results/reference"
ROWS = {
    "Best single view": "single_view",
    "View concatenation": "view_concat",
    "Backbone alone": "backbone",
    "MVGFDR": "mvgfdr",
    "PARAGraph": "paragraph",
    "EyeGraph (ours)": "eyegraph",
}


def qwk(confusion):
    cost = np.subtract.outer(range(5), range(5)) ** 2
    by_chance = np.outer(confusion.sum(axis=1), confusion.sum(axis=0)) / confusion.sum()
    return 1 - (cost * confusion).sum() / (cost * by_chance).sum()


@pytest.fixture(scope="module")
def kappas():
    """By training set, test set and model, then by split."""
    matrices = defaultdict(lambda: defaultdict(lambda: np.zeros((5, 5))))
    for it in read_csv(REFERENCE / "confusions.csv"):
        own = matrices[it["dataset"], it["test_dataset"], it["model"]][it["split"]]
        own[int(it["label"]), int(it["prediction"])] = int(it["eyes"])
    return {key: {n: qwk(it) for n, it in own.items()} for key, own in matrices.items()}


def test_the_scores_are_those_of_the_matrices(kappas):
    rows = [it for it in read_csv(REFERENCE / "metrics.csv") if it["metric"] == "qwk"]
    assert len(rows) == sum(map(len, kappas.values()))
    for it in rows:
        own = kappas[it["dataset"], it["test_dataset"], it["model"]][it["split"]]
        assert own == pytest.approx(float(it["value"]))


def test_the_readmes_table_has_their_means_and_the_reports_intervals(kappas):
    intervals = {
        (it["dataset"], it["model"]): f"({float(it['low']):.2f} to {float(it['high']):.2f})"
        for it in read_csv(REFERENCE / "statistics.csv")
        if it["metric"] == "qwk"
    }
    text = (REPOSITORY / "README.md").read_text()
    lines = re.findall(r"^\| (DeepDRiD|IDRiD) \| (.+?) \| (.+?) \| (.+?) \|$", text, re.MULTILINE)
    assert len(lines) == 7
    for title, label, *cells in lines:
        trained, model = title.lower(), ROWS[label]
        for tested, cell in zip(("deepdrid", "idrid"), cells, strict=True):
            mean = np.mean(list(kappas[trained, tested, model].values()))
            row = model if tested == trained else f"{model}@{trained}"
            assert cell.strip("*") == f"{mean:.2f} {intervals[tested, row]}"


def test_the_results_page_has_their_means_and_spreads(kappas):
    text = (REPOSITORY / "docs/results.md").read_text()
    expected = [
        f"{100 * np.mean(it):.1f} ± {100 * np.std(it, ddof=1):.1f}"
        for it in (list(own.values()) for own in kappas.values())
    ]
    assert sorted(re.findall(r"\| (\S+ ± \S+) \|", text)) == sorted(expected)


def test_the_runs_are_those_of_the_open_study():
    study = load_study(Settings.load({"study": "open"}))
    runs = {it["run"] for it in read_csv(REFERENCE / "runs.csv")}
    assert runs
    assert runs <= study.runs.keys()


def test_every_row_has_five_splits(kappas):
    assert len(kappas) == 15
    assert all(sorted(own) == list("12345") for own in kappas.values())


def test_the_study_file_in_the_docs_finds_runs_of_the_untuned_recipe(tmp_path):
    text = (REPOSITORY / "docs/workflow.md").read_text()
    (overlay,) = re.findall(r"```yaml\n(extends: open\n.*?)```", text, re.DOTALL)
    (path := tmp_path / "open.yaml").write_text(overlay)
    study = load_study(Settings.load({"study": str(path), "splits": 1}))
    assert study.runs.keys() >= {
        "deepdrid-singleview-split1-6e8bd2f6e915",
        "deepdrid-mvgfdr-split1-0ffb5f6f9143",
        "deepdrid-eyegraph-split1-0dd7eab8f9b7",
        "idrid-paragraph-split1-5c6233b30394",
    }
