"""The paper study, its rehearsal, and what it does with data that is not there."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.data.phantom.layouts import write_stand_ins
from fundusgraph.reporting.results import load_row
from fundusgraph.stages import planned_items
from fundusgraph.study.availability import record_absences
from fundusgraph.study.preflight import require_inputs
from fundusgraph.study.provenance import command_for
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import REPOSITORY
from tests.reporting.invented import write_run

TABLES = [f"mvgfdr_table{n}" for n in range(1, 8)] + ["paragraph_table1", "paragraph_table2"]
OURS = ["screening", "missing_views"]
FIGURES = [f"mvgfdr_fig{n}" for n in (1, 3, 5, 6)] + [f"paragraph_fig{n}" for n in range(2, 6)]


@pytest.fixture
def paper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(whole=False, **settings):
        return load_study(Settings.load({"study": "paper", **settings}), whole)

    return load


def bring(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def rows(study, table):
    return {(row.dataset.name, row.name): row for row in study.tables[table].all_rows}


def test_it_has_the_papers_rows_over_five_splits(paper):
    study = paper(whole=True)
    assert (list(study.tables), list(study.figures)) == ([*TABLES, *OURS], FIGURES)
    # As printed; with EyeGraph and its rivals in Tables III and IV, and our controls and probe.
    counts = [len(table.all_rows) for table in study.tables.values()]
    assert counts == [11, 12, 7 + 3, 11 + 4, 8, 12 + 3, 4 + 1, 3 * 9, 8, 4, 3]
    assert all(list(row.runs) == [1, 2, 3, 4, 5] for row in study.rows)
    # Both sweeps pass through the model of the tables, which is trained once.
    assert len(
        {
            run.id
            for run in study.runs.values()
            if "mvgfdr" in run.id and run.id.startswith("mfiddr")
        }
    ) == 5 * (7 + 24 + 24)


def test_its_sizes_and_recipes_are_the_papers(paper):
    study = paper(whole=True)
    ours = rows(study, "mvgfdr_table2")["mfiddr", "mvgfdr"].runs[1][0].recipe
    assert (ours.backbone.name, ours.preparation.size) == ("pvt_medium", 224)
    assert (ours.optimiser, ours.learning_rate, ours.batch_size, ours.epochs) == (
        "adam",
        1e-5,
        40,
        100,
    )
    recipes = {n: row.runs[1][0].recipe for (_, n), row in rows(study, "paragraph_table1").items()}
    sizes = {name: recipe.preparation.size for name, recipe in recipes.items()}
    assert sizes == {
        **dict.fromkeys(["densenet121", "efficientnet_b7", "cabnet", "swin_l", "green"], 1024),
        **{"vit_l": 512, "paragraph": 512, "retfound": 224, "qagcn": 224},
    }
    assert rows(study, "mvgfdr_table6")["mvg_ddr", "densenet121"].runs[1][0].recipe.epochs == 100


def test_one_setting_gives_the_papers_protocol_but_no_view_is_chosen_on_test_data(paper):
    def held_out(study, name):
        return rows(study, "mvgfdr_table2")["mfiddr", name].runs[1][0].split.protocol.validated

    ours, theirs = paper(whole=True), paper(whole=True, protocol="paper")
    assert (held_out(ours, "mvgfdr"), held_out(theirs, "mvgfdr")) == (True, False)
    assert not held_out(theirs, "pvt_m")
    single, validated = (
        rows(study, "mvgfdr_table2")["mfiddr", "pvt_m"] for study in (theirs, ours)
    )
    assert (single.view_choosers, validated.view_choosers) == (validated.runs, {})
    assert {run.id for run in single.view_choosers[1]} < theirs.runs.keys()
    ddr = rows(theirs, "paragraph_table1")["ddr", "swin_l"].runs[1][0].split.protocol
    assert (ddr.validation_fraction, ddr.train_fraction) == (0, 0.8)
    assert (
        rows(theirs, "mvgfdr_table6")["mvg_ddr", "mvgfdr"].runs[1][0].split.protocol.train_fraction
        == 1
    )
    assert command_for(theirs, "mvgfdr_table2").endswith(
        "study=paper protocol=paper tables=mvgfdr_table2"
    )


def test_eyegraph_and_its_rivals_share_paragraphs_recipe_and_no_rate_starves_a_baseline(paper):
    study = paper(whole=True)
    theirs = rows(study, "paragraph_table2")["ddr", "paragraph"].runs[1][0].recipe
    one_warp = replace(theirs.augmentation, one_warp=True)
    expected = replace(theirs, view_dropout=0.25, augmentation=one_warp)
    for table in OURS:
        assert [row.runs[1][0].recipe for row in study.tables[table].rows] == [expected] * 3
    for row in study.rows:
        recipe = row.runs[1][0].recipe
        if "no pretraining" in row.departures or "a1_in1k" in recipe.backbone.name:
            assert recipe.learning_rate >= 1e-3


def test_under_the_papers_protocol_the_runs_with_validation_data_choose_the_view(paper):
    study = paper(whole=True, protocol="paper", tables="mvgfdr_table2", rows="pvt_m", splits=1)
    (row,) = (row for row in study.rows if row.runs)
    for view, (run, chooser) in enumerate(zip(row.runs[1], row.view_choosers[1], strict=True)):
        write_run(study.layout, run, 9 * (view == 0), 40)
        write_run(study.layout, chooser, 9 * (view == 2), 40)
    assert load_row(study.layout, row).first.run == row.runs[1][2]


def test_a_table_by_name_trains_only_its_own_rows(paper, tmp_path):
    bring(tmp_path, "data/MFIDDR/train_fourpic_label.csv")
    study = paper(tables="mvgfdr_table7")
    costly = (
        "download",
        "manifest",
        "split",
        "cache",
        "segmenter",
        "generator",
        "train",
        "predict",
    )
    planned = planned_items(study)
    counts = {stage: len(planned[stage]) for stage in costly if planned[stage]}
    assert counts == {
        "download": 1,
        "manifest": 1,
        "split": 5,
        "cache": 1,
        "train": 25,
        "predict": 25,
    }
    assert not study.figures
    assert not study.absences
    with pytest.raises(ConfigError, match="Did you mean 'mvgfdr_table7'"):
        paper(tables="mvgfdr_tabel7")


def test_without_any_data_it_says_how_to_get_each_dataset(paper):
    with pytest.raises(DataError, match="Nothing can be run") as error:
        require_inputs(paper())
    for name in ("MFIDDR", "DRTiD", "CheXpert", "DDR", "Messidor-2", "APTOS 2019", "IDRiD"):
        assert re.search(rf"\n  {name}: .*https://", str(error.value))
    assert "fetch=ddr" in str(error.value)


def test_with_some_data_it_runs_what_it_can_and_gives_the_reason_for_the_rest(paper, tmp_path):
    grades_alone = "data/IDRiD/a. IDRiD_Disease Grading_Training Labels.csv"
    bring(tmp_path, "data/MFIDDR/train_fourpic_label.csv", grades_alone)
    study = paper()
    require_inputs(study)
    assert "A. Segmentation.zip" in study.absences["IDRiD"].cure
    reasons = {
        n: row.not_run for (_, n), row in rows(study, "mvgfdr_table3").items() if not row.runs
    }
    assert reasons == {
        "retfound_multi_view": "RETFound_mae_natureCFP.pth is absent",
        "mvcinn": "Conformer_base_patch16.pth is absent",
        "lfmvdr_lesions": "IDRiD and Conformer_base_patch16.pth are absent",
        **dict.fromkeys(["mvtsm_lesions", "smvdr_lesions"], "IDRiD is absent"),
        "eyegraph": "IDRiD is absent",
    }
    assert rows(study, "paragraph_table2")["ddr", "paragraph"].not_run == "DDR and IDRiD are absent"
    assert [dataset.name for dataset in study.datasets.values()] == ["mfiddr"]
    assert [use.dataset.name for use in study.figures["mvgfdr_fig5"].pictured] == ["mfiddr"]


def test_a_dataset_is_downloaded_only_if_it_is_named(paper):
    study = paper(fetch="ddr")
    require_inputs(study)
    assert [name[:4] for name in planned_items(study)["download"]] == ["ddr-"]
    assert rows(study, "paragraph_table1")["ddr", "swin_l"].runs


def test_a_reviewer_without_data_gets_the_rows_that_the_author_had(paper, tmp_path):
    bring(tmp_path, "data/MFIDDR/train_fourpic_label.csv")
    author = paper()
    record_absences(author)
    record_absences(paper(tables="mvgfdr_table7"))
    reviewer = paper(from_predictions=True, data_root="nowhere")
    assert reviewer.tables == author.tables


def test_the_rehearsal_has_every_row_and_says_that_it_is_tiny_and_synthetic(paper):
    study, rehearsal = paper(whole=True), paper(study="rehearsal")
    require_inputs(rehearsal)
    assert [(r.dataset.name, r.name) for r in rehearsal.rows] == [
        (r.dataset.name, r.name) for r in study.rows
    ]
    for row in rehearsal.rows:
        assert row.dataset.synthetic
        assert "(tiny" in row.label
        assert row.runs[1][0].recipe.backbone.weights == "random"
    assert not any("RETFound" in row.label for row in rehearsal.rows)


def test_labels_say_what_is_approximate_and_what_lacks_its_weights(paper):
    labels = {row.name: row.label for row in paper(whole=True).rows}
    assert {name for name, label in labels.items() if "-style" in label} == {
        *("lfmvdr", "lfmvdr_lesions", "mvtsm", "mvtsm_lesions", "qmix")
    }
    assert {name for name, label in labels.items() if "no pretraining" in label} == {
        "se_bn_inception"
    }


def test_on_stand_ins_a_dry_run_lists_every_job_and_takes_them_for_synthetic(paper, tmp_path):
    write_stand_ins(tmp_path / "data", paper(study="rehearsal").photographed.values())
    bring(tmp_path, "weights/RETFound_mae_natureCFP.pth", "weights/Conformer_base_patch16.pth")
    study = paper()
    assert not study.absences
    assert all(row.dataset.synthetic and row.runs for row in study.rows)
    command = [sys.executable, "-m", "snakemake", "--snakefile", REPOSITORY / "Snakefile"]
    flags = ["--dry-run", "--quiet", "rules", "--config", "study=paper", "download=false"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, check=True)
    jobs = dict(re.findall(r"^(\w+) +(\d+)$", done.stdout + done.stderr, re.MULTILINE))
    expected = {
        "train": 950,
        "predict": 950,
        "generator": 18,
        "segmenter": 3,
        "table": 11,
        "figure": 8,
    }
    assert {name: int(jobs[name]) for name in expected} == expected
