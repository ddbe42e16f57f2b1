"""What the workflow needs to know of a cluster: whether it runs on one, and why a job ended."""

import io
import logging
import subprocess
from collections.abc import Sequence
from contextlib import redirect_stderr

_ENDINGS = {
    "TIMEOUT": (
        "reached its time limit of {limit}. Finished work and checkpoints are kept, and the next "
        "job goes on from them. Once no retry is left, run the same command again."
    ),
    "OUT_OF_MEMORY": "ran out of memory. Raise its memory_gb in config/resources.yaml.",
    "FAILED": "failed. The log of its rule says why.",
}


def submits_jobs(cores: int | None, jobs: int | None, arguments: Sequence[str]) -> bool:
    """Whether Snakemake sends its jobs to a cluster, and does not run them on this machine.

    Snakemake does not tell a Snakefile its executor. A cluster needs --jobs and one machine needs
    --cores, so only a call that has both, as a dry run does, is parsed again with its profiles.

    Args:
        cores: Snakemake's --cores.
        jobs: Snakemake's --jobs.
        arguments: Snakemake's command line, without the program's name.
    """
    if not (jobs and cores):
        return bool(jobs)
    from snakemake.cli import parse_args
    from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

    with redirect_stderr(io.StringIO()):  # It would name the profiles a second time.
        _, options = parse_args(list(arguments))
    executor = ExecutorPluginRegistry().get_plugin(options.executor or "local")
    return not executor.common_settings.local_exec


def explain_failure(record: logging.LogRecord) -> bool:
    """A filter for Snakemake's logger, which says in a failed job's message how SLURM ended it.

    Snakemake drops the executor's message for a group of jobs, such as `train` with `predict`. It
    then repeats each member with "message: None", which this leaves out.
    """
    fields = vars(record)
    if fields.get("event") == "group_error":
        record.msg = _ending(fields.get("external_jobid")) or record.msg
    elif fields.get("event") == "job_error":
        fields["rule_msg"] = _ending(fields["aux"].get("external_jobid")) or fields["rule_msg"]
        return not fields["indent"]
    # Snakemake warns so of each output that a failed job had yet to write. Nothing is lost.
    return not str(record.msg).endswith("no backup found.")


def _ending(job: str | None) -> str | None:
    """A sentence on how a job ended, or None if SLURM's accounts do not know of it."""
    if job is None:  # It ran on the login node, or could not be submitted.
        return None
    command = ["sacct", "-X", "--noheader", "--parsable2", "--format=State,Timelimit", "-j", job]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    state, _, limit = listed.strip().rpartition("\n")[2].partition("|")
    if not state:
        return None
    ending = _ENDINGS.get(state, "ended as {state}.")
    return f"SLURM job {job} {ending.format(state=state, limit=limit)}"
