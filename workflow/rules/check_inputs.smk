"""The input function by which training waits for the check of users' models."""

import functools


def model_checks(jobs, trains=lambda item: True):
    """An input function that has jobs wait for the checks, if they are to run anyway.

    Snakemake runs a finished job again when it gains an input that is still to be made, even an
    `ancient` one. So a finished job gets none.
    """

    def files(wildcards):
        names = jobs.ids(wildcards) if CHECK.items and workflow.is_main_process else ()
        waits = any(trains(jobs.items[name]) and is_due(jobs, name) for name in names)
        return CHECK.targets if waits else []

    return files


@functools.cache
def is_due(jobs, name):
    """Whether an item, or one that it rests on, is missing, stale or forced."""
    item = jobs.items[name]
    output = jobs.stage.files(LAYOUT, item)[0]
    inputs = (path for files_of in jobs.inputs for path in files_of(item))
    return (
        not output.exists()
        or jobs.stage.is_stale(STUDY, name, item)
        or str(output) in workflow.dag.forcefiles
        or any(JOBS.get(forced.name) is jobs for forced in workflow.dag.forcerules)
        or any(is_due(*makers()[path]) for path in inputs if path in makers())
    )


@functools.cache
def makers():
    """The jobs and the item that make each output."""
    return {
        output: (jobs, name)
        for jobs in JOBS.values()
        for name, output in zip(jobs.items, jobs.targets)
    }
