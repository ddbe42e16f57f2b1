from fundusgraph.study.jobs import Jobs
from tests.helpers import Project


def test_each_run_is_in_one_job_that_waits_for_its_data(tmp_path):
    study = Project(tmp_path).write_study(compute={"runs_per_job": 4}).study()
    jobs = Jobs(study).by_stage
    assert [len(job.items) for job in jobs["train"].values()] == [4, 2]
    assert [run for job in jobs["train"].values() for run in job.items] == list(study.runs)
    data = {job.receipt for stage in ("split", "cache") for job in jobs[stage].values()}
    for name, job in jobs["train"].items():
        assert set(job.needs) == data
        assert job.receipt in jobs["predict"][name].needs


def test_a_row_waits_only_for_its_own_runs(tmp_path):
    study = Project(tmp_path).write_study(compute={"runs_per_job": 1}).study()
    (row,) = study.figures["map"].rows
    receipts = Jobs(study).predictions_for([row])
    assert [path.stem for path in receipts] == [row.runs[split][0].id for split in (1, 2)]
