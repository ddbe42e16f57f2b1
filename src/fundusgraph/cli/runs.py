"""What the commands that run a network share."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from fundusgraph.cli.options import chosen
from fundusgraph.study.plan import Study

if TYPE_CHECKING:
    from fundusgraph.data.eyes import RunData
    from fundusgraph.training.hardware import Hardware


def unfinished(
    options: Namespace, study: Study, is_finished: Callable[["RunData"], bool]
) -> Iterator[tuple["RunData", "Hardware"]]:
    """Each chosen run that is still to do, and the hardware for it.

    Importing torch takes seconds, which a job with nothing to do is spared. So callers, too, import
    what needs it inside their loop.
    """
    from fundusgraph.data.eyes import RunData

    for spec in chosen(options, study.runs):
        if spec.has_model and not is_finished(data := RunData(study.layout, spec)):
            yield data, hardware_for(options, study)


def hardware_for(options: Namespace, study: Study) -> "Hardware":
    from fundusgraph.training.hardware import set_up_hardware

    return set_up_hardware(study.compute.device, study.compute.precision, options.threads)
