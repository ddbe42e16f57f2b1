"""What the commands that run a network share."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

from fundusgraph.cli.options import chosen, hold
from fundusgraph.study.plan import Study

if TYPE_CHECKING:
    from fundusgraph.data.eyes import RunData
    from fundusgraph.training.hardware import Hardware


def unfinished(
    options: Namespace, study: Study, stage: str, is_finished: Callable[["RunData"], bool]
) -> Iterator[tuple["RunData", "Hardware"]]:
    """Each chosen run that is still to do, and the hardware for it.

    Importing torch takes seconds, which a job with nothing to do is spared. So callers, too, import
    what needs it inside their loop.
    """
    from fundusgraph.data.eyes import RunData

    if not options.receipt:
        study.claim_folder()
    hardware = None
    for spec in (run for run in chosen(options, study.runs) if run.has_model):
        # A job of the workflow already holds the locks of all its items.
        with nullcontext() if options.receipt else hold(study.layout.item_lock(stage, spec.id)):
            if not is_finished(data := RunData(study.layout, spec)):
                if study.code:
                    study.code.require_unchanged(spec.model.target)
                hardware = hardware or hardware_for(options, study)
                yield data, hardware


def hardware_for(options: Namespace, study: Study) -> "Hardware":
    from fundusgraph.training.hardware import set_up_hardware

    return set_up_hardware(study.compute.device, study.compute.precision, options.threads, job=True)
