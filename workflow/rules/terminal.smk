"""What the terminal shows while a study runs on one machine: a line for each step.

Errors and the log in .snakemake/log are as Snakemake writes them. So is all output of a dry run,
on a cluster, and with --printshellcmds, --verbose, --quiet or --logger.
"""

import logging
import shlex
import threading
import time

from snakemake.logging import logger as snakemake_logger

from fundusgraph.core.progress import BRIEF, Progress

# Snakemake's events, and its messages without one, that the lines for the steps replace.
REPLACED_EVENTS = (
    *("workflow_started", "resources_info", "run_info"),
    *("job_started", "job_info", "job_finished", "progress"),
)
REPLACED_MESSAGES = (
    *("Select jobs to execute", "Using shell:"),
    *("Conda environments: ignored", "Activating conda environment"),
)
# A batched study with more runs than this to train counts them, and prints no epochs.
MOST_RUNS_IN_DETAIL = 40
SECONDS_BETWEEN_COUNTS = 30


class Steps(logging.Handler):
    """Prints each job as it starts, and counts the items of a job that builds many."""

    def __init__(self):
        super().__init__()
        self.failed_logs = {}
        self._done, self._total, self._has_named_curves = 0, 0, False

    def emit(self, record):
        event = getattr(record, "event", None)
        if event == "progress":
            self._done = record.done
        elif event == "job_info" and record.rule_name != "all":
            self._start(record.rule_name, record.wildcards)
        elif event == "job_error":
            self.failed_logs.update(dict.fromkeys(record.log))

    def _start(self, step, wildcards):
        jobs, what = JOBS.get(step), " ".join([step, *wildcards.values()])
        if jobs and not wildcards and len(jobs.items) > 1:
            missing = [path for path in jobs.targets if not path.exists()]
            what += f" ({len(jobs.items)} in all, {len(missing)} new)"
            threading.Thread(target=count_outputs, args=(step, missing), daemon=True).start()
        self._total = self._total or len(list(workflow.dag.needrun_jobs()))
        say(f"[{self._done} of {self._total} steps done] {what}")
        if step in ("segmenter", "train") and not self._has_named_curves:
            self._has_named_curves = True
            say(f"To watch the curves: tensorboard --logdir {shlex.quote(str(LAYOUT.tensorboard))}")


def count_outputs(step, paths):
    """Say from time to time how many of the files exist, until all do."""
    progress = Progress(step, len(paths), interval=0)
    while (made := sum(path.exists() for path in paths)) < len(paths):
        if made > progress.done:
            progress.advance(steps=made - progress.done)
        time.sleep(SECONDS_BETWEEN_COUNTS)


def is_kept(record):
    """Whether the terminal still shows a record of Snakemake's."""
    message = str(record.msg)
    if record.levelno > logging.INFO:
        # After a failure, this is said of each `update()` output that the job was to make anew.
        return not (message.startswith("Cannot restore") and message.endswith("no backup found."))
    event = getattr(record, "event", None)
    return not (event in REPLACED_EVENTS or message.startswith(REPLACED_MESSAGES))


STEPS = Steps()
ASKED = workflow.output_settings
if workflow.is_main_process and not (
    CLUSTER or ASKED.dryrun or ASKED.printshellcmds or ASKED.verbose or ASKED.quiet
):
    for handler in list(snakemake_logger.handlers):
        if handler.name == "DefaultStreamHandler":
            handler.addFilter(is_kept)
            snakemake_logger.addHandler(STEPS)
    if BATCHED and not SETTINGS.from_predictions and len(UNTRAINED) > MOST_RUNS_IN_DETAIL:
        os.environ[BRIEF] = "1"


onerror:
    for path in STEPS.failed_logs:
        say(f"A step has failed. Its error is above, and in {path}")
