"""`fundusgraph plan --budget`, and the requests that follow from measurements."""

import shlex
from argparse import ArgumentTypeError
from dataclasses import replace

import pytest

from fundusgraph.cli.plan import hours
from fundusgraph.core.files import write_text
from fundusgraph.core.formats import MEASUREMENT, MODEL
from fundusgraph.planning.budget import MAIN_TABLES, RESERVE
from fundusgraph.planning.costs import Costs
from fundusgraph.planning.counts import DatasetCounts
from fundusgraph.planning.networks import networks_of
from fundusgraph.planning.plan import make_plan
from fundusgraph.planning.text import as_text
from fundusgraph.study.documents import read_yaml
from fundusgraph.study.placement import Placement
from fundusgraph.study.plan import runs_of
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import REPOSITORY, Project

HARDWARE = {"device": "Stand-in", "precision": "bfloat16", "threads": 4}
# A run of the tiny study trains on 2 × 26 eyes, and so takes an hour at this pace.
HOURLY = 3600 / 52
TABLES = {
    "main": {"rows": ["single_view", "view_concat", "mvgfdr"]},
    "ablation": {"dataset": "phantom", "rows": ["mvgfdr_no1", "mvgfdr"], "columns": ["qwk"]},
}


def store_pace(study, seconds, but=(), **more):
    """Give each network of the study, but for those with these labels, one measured pace."""
    record = {"seconds": seconds, "predict_seconds": 0, "at_once": 8, "hardware": HARDWARE}
    record |= {"stored_bytes": 10**9, "peak_bytes": 10**9, "host_bytes": 3e9, "on_gpu": True}
    for network in networks_of(study, DatasetCounts(study.layout)):
        if network.label.partition(",")[0] not in but:
            jobs = {name: work.hours(record) for name, work in network.jobs.items()}
            folder = study.layout.measurement(network.id)
            MEASUREMENT.write(folder, {**record, "job_hours": jobs, **more})


def costs_of(study):
    return Costs(study, DatasetCounts(study.layout), lambda _: 10**9)


def loaded(command, whole=False):
    """The study that a printed command would run."""
    words = shlex.split(command)
    assert words[:4] == ["snakemake", "--cores", "all", "--config"]
    return load_study(Settings.load(dict(word.split("=", 1) for word in words[4:])), whole)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    study = Project(tmp_path_factory.mktemp("my study")).write_study(tables=TABLES).study()
    store_pace(study, HOURLY)
    return costs_of(study)


def test_a_table_costs_its_own_runs_and_its_cache(tiny):
    tables = make_plan(tiny, None)["tables"]
    assert [table["hours"] for table in tables.values()] == pytest.approx([8, 4])
    # The weights of 4 runs, a checkpoint of 4 times one, and 48 eyes of 2 views at 32 px.
    assert tables["ablation"]["bytes"] == 8 * 10**9 + 48 * 2 * 32 * 32 * 3


@pytest.mark.parametrize(
    ("usable", "runs", "narrowing"),
    [
        (1.1, 1, "rows=mvgfdr splits=1 tables=main figures=map"),
        (2.1, 2, "splits=1 tables=ablation figures=map"),
        (3.1, 3, "rows=view_concat,mvgfdr,mvgfdr_no1 splits=1"),
        (9.9, 5, "splits=1"),
        (10.1, 10, ""),
    ],
)
def test_the_command_plans_what_was_promised(tiny, usable, runs, narrowing):
    fits = make_plan(tiny, None, usable / (1 - RESERVE))["budget"]["fits"]
    assert (len(fits["runs"]), fits["hours"]) == (runs, pytest.approx(runs))
    assert shlex.split(fits["command"])[7:] == narrowing.split()
    assert sorted(loaded(fits["command"]).runs) == fits["runs"]


def test_a_sweep_costs_all_its_candidates_and_the_command_keeps_overrides(tmp_path):
    swept = {"mvgfdr": {"sweep": {"learning_rate": [1e-4, 1e-3, 1e-2]}}}
    project = Project(tmp_path).write_study(models=swept, tables={"main": {"rows": ["mvgfdr"]}})
    store_pace(study := project.study(epochs=4), HOURLY)
    fits = make_plan(costs_of(study), None, 10)["budget"]["fits"]
    assert (fits["hours"], fits["splits"]) == (pytest.approx(3 * 2), [1])
    assert sorted(loaded(fits["command"]).runs) == fits["runs"]


def test_a_run_that_another_study_has_trained_costs_disk_and_no_hours(tmp_path):
    study = Project(tmp_path).write_study(tables=TABLES).study()
    store_pace(study, HOURLY)
    before = make_plan(costs_of(study), None)["tables"]["ablation"]
    for run in runs_of(study.tables["ablation"].all_rows).values():
        inside = MODEL.path(study.layout.model(run)).relative_to(study.layout.root)
        write_text(tmp_path / "results/other" / inside, "{}")
    plan = make_plan(costs_of(study), None, 6.1 / (1 - RESERVE))
    assert plan["tables"]["ablation"] == {**before, "hours": 0}
    # Of the 10 runs of an hour each, 4 are copied.
    fits = plan["budget"]["fits"]
    assert (len(fits["runs"]), fits["hours"]) == (10, pytest.approx(6))


@pytest.mark.parametrize(
    ("folder", "their_grades", "copied"),
    [
        ("photographs", "0120120120", True),
        ("elsewhere", "0120120120", False),
        ("photographs", "2120120120", False),
        ("photographs", "012012012", False),
    ],
)
def test_a_run_of_the_same_id_on_other_data_saves_no_hours(tmp_path, folder, their_grades, copied):
    def study_of(name, images, grades):
        (tmp_path / images).mkdir(exist_ok=True)
        rows = "".join(f"{n}.png,{grade}\n" for n, grade in enumerate(grades))
        write_text(tmp_path / f"{name}.csv", f"image,grade\n{rows}")
        dataset = f"{{labels: {name}.csv, images: {images}}}"
        table = "{dataset: own, rows: [single_view], columns: [qwk]}"
        write_text(
            path := tmp_path / f"{name}.yaml",
            f"splits: 1\ndatasets: {{own: {dataset}}}\ntables: {{main: {table}}}\n",
        )
        settings = {"study": str(path), "results": str(tmp_path / "results")}
        return load_study(Settings.load(settings), whole=True)

    ours = study_of("ours", "photographs", "0120120120")
    theirs = study_of("theirs", folder, their_grades)
    assert ours.trained.keys() == theirs.trained.keys()
    (run,) = theirs.trained.values()
    DatasetCounts(theirs.layout).listing(run.dataset).save(theirs.layout.manifest(run.dataset))
    write_text(MODEL.path(theirs.layout.model(run)), "{}")
    (network,) = networks_of(ours, DatasetCounts(ours.layout))
    assert (not network.work) == copied


def test_a_budget_that_is_too_small_is_told_the_least_that_fits(tiny):
    assert "The cheapest needs --budget 1.12h." in as_text(make_plan(tiny, None, 1))


def test_no_pace_is_made_up_for_what_was_not_measured(tmp_path):
    study = Project(tmp_path).write_study(tables=TABLES, on_request=["mvgfdr_no1"]).study()
    plan = make_plan(costs_of(study), None, 72)
    assert (plan["budget"]["fits"], plan["tables"]["main"]["hours"]) == (None, None)
    assert as_text(plan).endswith("--measure --budget 72h")
    store_pace(study, HOURLY, but=["Best single view"])
    budget = make_plan(costs_of(study), None, 72)["budget"]
    assert budget["unmeasured_runs"] == 4
    narrowed = loaded(budget["fits"]["command"])
    assert {row.name for row in narrowed.rows if row.runs} == {"view_concat", "mvgfdr"}


def test_rows_whose_data_is_absent_or_would_fail_its_check_are_left_out(tmp_path):
    on = {"rows": ["view_concat", "mvgfdr"], "columns": ["qwk"]}
    tables = {name: {"dataset": name, **on} for name in ("drtid", "mfiddr")}
    (folder := tmp_path / "data/MFIDDR").mkdir(parents=True)
    for patient, subset in enumerate(("train", "test")):
        labels = f"id,level,id1,id2,id3,id4\n{patient}_1_left,0,a,b,c,d\n"
        (folder / f"{subset}_fourpic_label.csv").write_text(labels)
    project = Project(tmp_path).write_study(skip_absent=True, tables=tables)
    study = load_study(Settings.load(project.settings), whole=True)
    store_pace(study, 0.01)
    budget = make_plan(costs_of(study), None, 72)["budget"]
    narrowed = loaded(budget["fits"]["command"])
    assert (budget["supposes_data"], list(narrowed.tables)) == (False, ["main"])
    assert sorted(narrowed.runs) == budget["fits"]["runs"]


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    study = load_study(Settings("paper", folder / "data", folder, splits=(1,)), whole=True)
    store_pace(study, 0.01)
    return costs_of(study)


def test_the_paper_study_is_narrowed_without_any_dataset(paper):
    found = make_plan(paper, None, 72)["budget"]
    fits, narrowed = found["fits"], loaded(found["fits"]["command"], whole=True)
    assert found["supposes_data"]
    assert sorted(narrowed.runs) == fits["runs"]
    costs = costs_of(narrowed)
    assert costs.hours(costs.everything) == pytest.approx(fits["hours"])
    assert 72 / 2 < fits["hours"] <= 72 * (1 - RESERVE)
    assert {"mvgfdr_table7", "paragraph_table2"} <= narrowed.tables.keys()


def test_the_preset_is_a_part_of_the_paper_study_and_shares_its_measurements(paper):
    preset = load_study(replace(paper.study.settings, study="paper_main"), whole=True)
    assert (tuple(preset.tables), preset.figures) == (MAIN_TABLES, {})
    assert preset.runs.keys() < paper.study.runs.keys()
    assert preset.segmenters.keys() == paper.study.segmenters.keys()
    ablation = preset.tables["mvgfdr_table7"]
    # 5 rows, of 100 epochs over 80% of MFIDDR's 6,462 training eyes.
    costs = costs_of(preset)
    assert costs.hours(costs.of_output(ablation)) == pytest.approx(5 * 100 * 5170 * 0.01 / 3600)


def test_every_job_of_the_paper_study_fits_a_24_hour_partition(paper):
    study, placement = paper.study, Placement(paper.study, 1, True)
    requests = [*study.resources.stages.values(), *study.resources.models.values()]
    requests += [placement.request("train", [name]) for name in study.trained]
    # Its prediction shares a run's job, and both ask for more at each attempt.
    assert read_yaml(REPOSITORY / "workflow/profiles/slurm/config.yaml")["retries"] < 6
    predicting = study.resources.minutes(study.resources.stages["predict"], 6)
    assert max(study.resources.minutes(request, 6) for request in requests) + predicting <= 1440


@pytest.mark.parametrize(
    ("device", "on_gpu", "overrides", "expected"),
    [
        # Half as long again and 15 minutes; twice the host's 3 GB, a checkpoint and 4 GB.
        ("auto", True, {}, (105, 14)),
        ("auto", True, {"models": {"standard": {"minutes": 7}}}, (7, 14)),
        ("auto", True, {"all": {"memory_gb": 3}}, (105, 3)),
        ("auto", False, {}, (360, 16)),
        ("cpu", False, {}, (105, 16)),
    ],
)
def test_a_job_asks_for_what_was_measured_on_its_kind_of_device(
    tmp_path, device, on_gpu, overrides, expected
):
    project = Project(tmp_path).write_study(resources=overrides)
    store_pace(project.study(splits=1), HOURLY - 1e-6, on_gpu=on_gpu)
    study = project.study(device=device, splits=2)
    request = Placement(study, 1, True).request("train", list(study.runs)[-1:])
    assert (request.minutes, request.memory_gb) == expected


def test_a_run_that_outlasts_a_job_is_told_the_retries_that_it_needs(tmp_path):
    study = Project(tmp_path).write_study().study()
    store_pace(study, 50 * HOURLY)
    # 75 hours are asked for, in jobs of 22.
    assert "retries are at least 3." in as_text(make_plan(costs_of(study), None))


def test_a_budget_is_a_time_with_a_unit():
    assert list(map(hours, ("72h", "1.5D", "90 m"))) == [72, 36, 1.5]
    for text in ("72", "0h", "-1h", "infh", "3 weeks"):
        with pytest.raises(ArgumentTypeError, match="as in 90m"):
            hours(text)
