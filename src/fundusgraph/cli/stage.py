"""The command of each workflow stage, such as `fundusgraph train`."""

import math
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from fundusgraph.cli.options import add_study_options, add_threads, settings_from
from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.locks import wait_for_lock
from fundusgraph.core.parallel import ordered_map
from fundusgraph.stages import Job
from fundusgraph.study.documents import lookup
from fundusgraph.study.freshness import FORCED, PENDING, Stage
from fundusgraph.study.launch import in_workflow
from fundusgraph.study.plan import Study
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="what to build (default: all)")
    add_threads(parser)
    add_study_options(parser)


def run(stage: Stage, options: Namespace) -> None:
    """Build the chosen items in turn, and then record the fingerprint of each."""
    settings = settings_from(options)
    # What a stage fetches can be fetched before any dataset is there.
    study = load_study(settings, whole=stage.fetches)
    if in_workflow() and len(options.ids) > study.compute.runs_per_job > 1:
        _run_in_processes(stage, options.ids, study, settings, options.threads)
        return
    if not in_workflow() and stage.claims_folder:
        study.claim_folder()
    known, job, started = stage.items(study), Job(study, options.threads), time.time()
    place = f"The stage '{stage.name}' of the study '{study.name}'"
    items = {name: lookup(known, name, "id", place) for name in options.ids or known}
    for name, item in items.items():
        # A job can outlive the Snakemake that started it, and the next must not do its work too.
        notice = f"An earlier job is still working on {name}. Waiting for it."
        with wait_for_lock(study.layout.item_lock(stage.name, name), notice):
            if in_workflow() and stage.state(study.layout, name) == FORCED:
                stage.discard(study.layout, item)
                stage.set_state(study.layout, name, PENDING)  # A retry goes on from here.
            stage.build(job, item)
    if settings.keep and stage.archived:
        from fundusgraph.reporting.keeping import keep_finished

        keep_finished(study)
    for name, item in items.items():
        stage.set_state(study.layout, name, stage.state_after(study, item, started))


def _run_in_processes(
    stage: Stage, ids: Sequence[str], study: Study, settings: Settings, threads: int
) -> None:
    """Deal the items of a batched job evenly to processes of at most `runs_per_job` items."""
    workers = max(threads // (study.compute.threads or threads), 1)
    count = min(workers * math.ceil(len(ids) / study.compute.runs_per_job / workers), len(ids))
    command = [sys.executable, "-m", "fundusgraph", stage.name, f"--threads={threads // workers}"]
    command += [*settings.as_arguments(), *settings.selection_arguments()]
    commands = ([*command, *ids[start::count]] for start in range(count))
    if failed := sum(map(bool, ordered_map(subprocess.call, commands, workers))):
        raise FundusgraphError(f"{failed} of this job's {count} processes failed, as told above.")
