import re

import numpy as np
import pytest
import yaml

from fundusgraph.core.csvfile import read_csv
from fundusgraph.metrics.analyses import save_analysis
from fundusgraph.reporting.ledger import make_ledgers
from fundusgraph.reporting.report import write_report
from fundusgraph.study.documents import merge
from tests.helpers import Project
from tests.reporting.invented import invent

ABLATIONS = ["mvgfdr_no1", "mvgfdr_no2", "mvgfdr_no3", "mvgfdr"]
AS_PUBLISHED = {
    "protocol": "paper",
    "splits": 3,
    "recipes": {
        "default": {
            "backbone": {"name": "pvt_medium"},
            **{"optimiser": "adam", "learning_rate": 1e-5, "batch_size": 40, "epochs": 100},
        }
    },
}


def make_study(folder, table, dataset, names, changes=None, **settings):
    tables = {table: {"dataset": dataset, "rows": names, "columns": ["accuracy"]}}
    document = merge(AS_PUBLISHED, {"tables": tables}, changes or {})
    (folder / "tiny.yaml").write_text(yaml.safe_dump(document))
    return Project(folder).study(**settings)


def ledger_of(study, skills, eyes=200):
    (ledger,) = make_ledgers(study, invent(study, skills, eyes)[1])
    return ledger


def entry(ledger, table, name):
    entries = next(candidate.entries for candidate in ledger.tables if candidate.id == table)
    return next(candidate for candidate in entries if candidate.name == name)


def test_the_papers_experiment_differs_only_as_is_known_and_each_claim_follows_its_tests(
    tmp_path,
):
    study = make_study(tmp_path, "mvgfdr_table7", "mfiddr", ABLATIONS)
    skills = {"mvgfdr": 2, "mvgfdr_no1": 2, "mvgfdr_no2": 1, "mvgfdr_no3": 3}
    ledger = ledger_of(study, skills, eyes=2151)
    ablation = entry(ledger, "mvgfdr_table7", "mvgfdr_no2")
    assert ablation.comparability.level == "roughly comparable"
    assert [text[:15] for text in ablation.comparability.differences] == ["sigma is learnt"]
    kappa = np.mean(
        [run.predictions.test.scores.summary["kappa"] for run in ablation.result.splits.values()]
    )
    assert (ablation.cells[3].printed, ablation.cells[3].ours) == (
        63.52,
        pytest.approx(100 * kappa),
    )
    assert ablation.cells[3].difference == pytest.approx(100 * kappa - 63.52)
    verdicts = {
        name: claim.verdict for name, claim in ledger.claims.items() if claim.verdict != "not run"
    }
    assert verdicts == {
        "reconstruction": "supported",
        "node_selection": "not supported",
        "each_component": "not supported",
    }


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"protocol": "ours"}, "validation data held out"),
        ({"recipes": {"default": {"epochs": 3}}}, "epochs: 3, not 100"),
        ({"recipes": {"default": {"preparation": {"size": 64}}}}, "64 px, not 224"),
        ({"recipes": {"default": {"backbone": {"name": "resnet18"}}}}, "backbone resnet18"),
        ({"recipes": {"default": {"backbone": {"weights": "random"}}}}, "no pretraining"),
        ({"models": {"mvgfdr": {"settings": {"nodes": 8}}}}, "nodes 8, not 32"),
        ({"datasets": {"mfiddr": {"split": {"test_on": []}}}}, "tested on a drawn 20%, not 'test'"),
    ],
)
def test_a_difference_is_found_in_the_runs_and_named(tmp_path, changes, difference):
    study = make_study(tmp_path, "mvgfdr_table7", "mfiddr", ["mvgfdr"], changes)
    found = entry(ledger_of(study, {}), "mvgfdr_table7", "mvgfdr").comparability
    assert found.level == "roughly comparable"
    assert found.differences[0] == "200 test eyes, not 2,151"
    (named,) = [text for text in found.differences[1:] if not text.startswith("sigma")]
    assert difference in named


def test_a_claim_about_all_rivals_is_undecided_while_one_is_not_run(tmp_path):
    study = make_study(tmp_path, "mvgfdr_table7", "mfiddr", ABLATIONS, rows=ABLATIONS[1:])
    found = ledger_of(study, {"mvgfdr": 4}).claims["each_component"]
    assert found.verdict == "undecided"
    assert found.reason == "ahead of MVGFDR No.2, MVGFDR No.3; no test against MVGFDR No.1"


@pytest.mark.parametrize(
    ("eyes", "verdict"), [(40, "too few eyes to say"), (3000, "no effect of the published size")]
)
def test_equal_rows_refute_the_published_lead_only_with_enough_eyes(tmp_path, eyes, verdict):
    study = make_study(tmp_path, "mvgfdr_table7", "mfiddr", ABLATIONS)
    skills = {"mvgfdr": 2, "mvgfdr_no1": 0, "mvgfdr_no2": 2, "mvgfdr_no3": 0}
    claims = ledger_of(study, skills, eyes).claims
    found, lead = claims["reconstruction"], 0.8587 - 0.8110
    assert found.published == {"MVGFDR No.2": pytest.approx(lead)}
    low, high = found.tests["MVGFDR No.2"].estimate.interval
    assert low < 0 < high
    assert (high < lead) == (eyes == 3000)
    assert found.verdict == claims["each_component"].verdict == verdict


def test_a_rival_that_lacks_its_weights_decides_nothing(tmp_path):
    def judged(weights):
        models = {"green": {"method_recipe": {"backbone": {"weights": weights}}}}
        rows = ["green", "qagcn", "paragraph"]
        study = make_study(tmp_path, "paragraph_table1", "ddr", rows, {"models": models})
        return ledger_of(study, {"paragraph": 5, "green": 0, "qagcn": 0}).claims["other_graphs"]

    assert judged("pretrained").verdict == "supported"
    found = judged("random")
    assert (found.verdict, list(found.tests)) == ("undecided", ["QAGCN"])
    assert "for lack of its pretrained weights, against GREEN" in found.reason


def test_other_real_data_gives_one_verdict_that_says_what_it_rests_on(tmp_path):
    study = make_study(tmp_path, "paragraph_table1", "idrid", ["backbone", "paragraph"])
    claims = ledger_of(study, {"paragraph": 3}).claims
    found = claims["best_on_ddr"]
    assert (found.verdict, found.dataset.title) == ("supported", "IDRiD")
    assert found.comparability.level == "not comparable"
    said = "; ".join(found.comparability.differences)
    for words in ("IDRiD, not DDR", "3 of the paper's 5", "Backbone alone in place"):
        assert words in said
    assert claims["best_on_aptos"].verdict == claims["other_graphs"].verdict == "not run"


def test_one_split_decides_nothing_however_large_the_lead(tmp_path):
    study = make_study(tmp_path, "paragraph_table1", "idrid", ["backbone", "paragraph"], splits=1)
    found = ledger_of(study, {"paragraph": 3}).claims["best_on_ddr"]
    assert found.verdict == "undecided"
    assert found.reason.startswith("ahead of Backbone alone; but one split")


def test_the_runner_up_is_our_best_compared_method_and_aptos_is_never_comparable(tmp_path):
    study = make_study(tmp_path, "paragraph_table1", "aptos", ["green", "cabnet", "paragraph"])
    table = ledger_of(study, {"cabnet": 2, "paragraph": 3}).tables[0]
    runner_up, proposed = (row for row in table.entries if row.result)
    assert (runner_up.result.row.name, runner_up.cells[0].printed) == ("cabnet", 91.53)
    assert "the best of 2 of the paper's 8 methods" in runner_up.comparability.differences
    assert proposed.comparability.level == "not comparable"


@pytest.mark.parametrize(
    ("beside", "verdict", "data"),
    [([], "undecided", "mvg_ddr"), (["mvg_ddr_label_free"], "not supported", "mvg_ddr_label_free")],
)
def test_views_that_leak_the_grade_decide_no_claim(tmp_path, beside, verdict, data):
    sections = [{"dataset": name} for name in ("mvg_ddr_probe", *beside)]
    changes = {"tables": {"mvgfdr_table6": {"beside": sections}}}
    study = make_study(tmp_path, "mvgfdr_table6", "mvg_ddr", ["etmc", "mvgfdr"], changes)
    ledger = ledger_of(study, {"etmc": 3})
    found = ledger.claims["generated_views"]
    assert (found.verdict, found.dataset.name) == (verdict, data)
    proposed = entry(ledger, "mvgfdr_table6", "mvgfdr")
    assert proposed.result.row.dataset.name == "mvg_ddr"
    both = [(cell.printed, cell.ours / 100) for cell in proposed.cells[3:5]]
    assert both == [
        (79.7, pytest.approx(proposed.result.mean_and_sd(metric)[0])) for metric in ("kappa", "qwk")
    ]


def test_a_figures_printed_numbers_stand_beside_those_of_our_analysis(tmp_path):
    figure = {"kind": "degradation", "dataset": "ddr", "rows": ["paragraph"]}
    changes = {"splits": 1, "figures": {"paragraph_fig3": figure}}
    study = make_study(tmp_path, "main", "ddr", ["paragraph"], changes)
    labels = np.array([0, 0, 1, 1, 4, 4])
    predictions = np.tile(labels, (3, 11, 1))
    predictions[0, -1] = [0, 1, 1, 4, 4, 1]
    (analysis,) = study.analyses.values()
    values = {"labels": labels, "predictions": predictions}
    save_analysis(study.layout.analysis(analysis), values, {"predictions": "p" * 64})
    ledger = ledger_of(study, {})
    cells = entry(ledger, "paragraph_fig3", "paragraph").cells
    assert [cell.difference for cell in cells] == pytest.approx(
        [100 - 88.7, 41.24 - 59.5], abs=0.01
    )
    assert ledger.claims["robustness"].verdict == "undecided"


def test_synthetic_results_get_no_verdict_and_no_difference(tmp_path):
    study = make_study(tmp_path, "mvgfdr_table7", "phantom", ABLATIONS)
    write_report(study, invent(study, {"mvgfdr": 3})[0])
    lines = list(read_csv(study.layout.ledger))
    assert {line["verdict"] for line in lines} == {"", "not run"}
    assert {line["difference"] for line in lines} == {""}
    assert [line["comparability"] for line in lines if line["ours"]] == ["not comparable"] * 20
    badges = re.findall('class="verdict.*?>(?:[0-9]+ )?(.*?)<', study.layout.report.read_text())
    assert set(badges) == {"no verdict", "not run"}


def test_a_study_of_other_tables_has_no_ledger(tmp_path):
    study = make_study(tmp_path, "main", "mfiddr", ABLATIONS[2:])
    write_report(study, invent(study, {})[0])
    assert list(read_csv(study.layout.ledger, ["verdict"])) == []
    assert "Ledger" not in study.layout.report.read_text()


def test_the_report_shows_the_tests_the_verdicts_and_what_made_a_table(tmp_path):
    label = "<b onclick='x'>Theirs</b>"
    changes = {"models": {"mvgfdr_no2": {"label": label}, "own": {"label": label}}}
    changes["models"]["own"]["predictions"] = "own&more.csv"
    study = make_study(tmp_path, "mvgfdr_table7", "mfiddr", ["own", *ABLATIONS[1:]], changes)
    write_report(
        study, invent(study, {"mvgfdr": 1.5, "mvgfdr_no2": 0, "mvgfdr_no3": 3, "own": 0})[0]
    )
    page = study.layout.report.read_text()
    assert "<b onclick" not in page
    assert re.findall('<td data-label="Acc.">([▼▲]?)', page)[:4] == ["▼", "▼", "▲", ""]
    for line in read_csv(study.layout.statistics):
        assert f"<small>{100 * float(line['low']):.1f} to {100 * float(line['high']):.1f}<" in page
    for words in ("1 supported", "2 not supported", "0123456789ab", "Abacus", "own&amp;more.csv"):
        assert words in page
    assert "--config study=tiny.yaml tables=mvgfdr_table7" in page
    assert set(re.findall('href="#(.*?)"', page)) <= set(re.findall(' id="(.*?)"', page))
