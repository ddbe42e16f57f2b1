"""What `fundusgraph plan --measure` has stored, and the jobs' requests that follow from it."""

import math
from contextlib import suppress
from functools import cache, cached_property

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import MEASUREMENT, Record
from fundusgraph.core.hashing import short_digest
from fundusgraph.study.dataset_specs import GeneratorSpec, Shard
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Study
from fundusgraph.study.resources import ResourceRequest
from fundusgraph.study.specs import RunSpec, SegmenterSpec

# The items of the stages whose jobs are measured.
Measurable = RunSpec | SegmenterSpec | GeneratorSpec | Shard

# A checkpoint has the weights, Adam's two moments, and the best epoch's weights.
CHECKPOINT_COPIES = 4
# A measurement leaves out the start of a job, its checkpoints, and reading its data.
_TIME_FACTOR, _SPARE_MINUTES = 1.5, 15
_MEMORY_FACTOR, _SPARE_GB = 2, 4


def network_id(item: Measurable) -> str:
    """The id of an item's network. Runs that differ only in their data or view share one."""
    if isinstance(item, RunSpec):
        settings = {key: item.settings[key] for key in ("model", "recipe")}
        settings |= {"code": item.code} if item.code else {}
        return f"grader-{short_digest([settings, len(item.views), len(item.dataset.grades)])}"
    if isinstance(item, SegmenterSpec):
        return f"segmenter-{item.id}"
    if isinstance(item, GeneratorSpec):
        return f"tuning-{short_digest([item.set.base_id, item.set.size, repr(item.set.tuning)])}"
    made = item.generated.set
    return f"sampling-{short_digest([made.base_id, made.size, repr(made.sampling)])}"


def job_kind(item: Measurable) -> str:
    """A name that a network's jobs share if they take equally long, as a run's splits do."""
    if isinstance(item, RunSpec):
        return f"{item.dataset.id}-{short_digest(item.split.protocol.settings)}"
    return item.generated.set.source.dataset.id if isinstance(item, Shard) else "train"


def read_measurement(layout: Layout, network: str) -> Record:
    """A network's measurement, from this study or else one beside it. It is empty if none is."""
    path = MEASUREMENT.path(layout.measurement(network))
    if path.exists():
        return MEASUREMENT.read(path.parent)
    for other in sorted(layout.root.parent.glob(f"*/{path.relative_to(layout.root)}")):
        with suppress(FormatError, OSError):  # A fault of another study must not stop this one.
            return MEASUREMENT.read(other.parent)
    return {}


def minutes_for(hours: float) -> int:
    """The time limit for a job that is measured to take `hours`."""
    return math.ceil(_TIME_FACTOR * 60 * hours + _SPARE_MINUTES)


class MeasuredRequests:
    """Corrects the requests of a study's jobs, which run `on_gpu` or not, by its measurements."""

    def __init__(self, study: Study, on_gpu: bool) -> None:
        self._study, self._on_gpu = study, on_gpu
        self._record = cache(lambda network: read_measurement(study.layout, network))

    def correct(self, stage: str, name: str, request: ResourceRequest) -> ResourceRequest:
        """Return the request for one item, which stays as it is without a fitting measurement."""
        if not (item := self._items.get(stage, {}).get(name)):
            return request
        record = self._record(network_id(item))
        hours = record.get("job_hours", {}).get(job_kind(item))
        if hours is None or record["on_gpu"] != self._on_gpu:
            return request
        if not self._on_gpu:  # A CPU is measured on a small batch, which says little of memory.
            return request.corrected(minutes=minutes_for(hours))
        needed = _MEMORY_FACTOR * record["host_bytes"] + CHECKPOINT_COPIES * record["stored_bytes"]
        memory_gb = math.ceil(needed / 1e9 + _SPARE_GB)
        return request.corrected(minutes=minutes_for(hours), memory_gb=memory_gb)

    @cached_property
    def _items(self) -> dict[str, dict[str, Measurable]]:
        study = self._study
        return {
            "train": {**study.trained},
            "segmenter": {**study.segmenters},
            "generator": {**study.generators},
            "generate": {**study.shards},
        }
