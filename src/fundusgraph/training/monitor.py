"""Live training curves, as the event files that TensorBoard reads."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from fundusgraph.core.sources import is_shipped
from fundusgraph.metrics.history import History
from fundusgraph.study.plan import Study
from fundusgraph.study.run_names import run_name
from fundusgraph.study.specs import RunSpec, SegmenterSpec

Epoch = Mapping[str, float | None]


@dataclass(frozen=True)
class Monitor:
    """How a run shows itself while it trains.

    Attributes:
        name: The run's name in the terminal and in TensorBoard.
        logdir: The folder that TensorBoard is pointed at. None means that no curves are written.
        users_model: Whether a user wrote the model. Its epochs are then printed in any study.
    """

    name: str
    logdir: Path | None = None
    users_model: bool = False

    @classmethod
    def of(cls, study: Study, run: RunSpec | SegmenterSpec) -> Self:
        """The monitor of one of a study's graders or segmenters."""
        if isinstance(run, SegmenterSpec):
            return cls(f"segmenters/{run.id}", study.layout.tensorboard)
        return cls(run_name(study, run), study.layout.tensorboard, not is_shipped(run.model.target))

    @contextmanager
    def curves(self, history: History) -> Iterator[Callable[[Epoch], None]]:
        """Start the run's curves anew from `history`, and yield a function that adds an epoch.

        The checkpoint's history replaces all earlier events. So a run that was killed at any
        moment, or is trained again, has exactly one point for each epoch.
        """
        if self.logdir is None:
            yield lambda epoch: None
            return
        folder = self.logdir / self.name
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob("events.out.tfevents.*"):
            earlier.write_bytes(b"")  # A running TensorBoard may never get past a deleted file.
        # A running TensorBoard moves on only to a file whose name sorts after the last one's.
        path = folder.absolute() / f"events.out.tfevents.{time.time_ns()}"
        # SummaryWriter writes from a thread, and would leave training to hang on a full disk.
        with closing(RecordWriter(str(path))) as file:

            def write(**fields: object) -> None:
                file.write(Event(wall_time=time.time(), **fields).SerializeToString())
                file.flush()

            def add(epoch: Epoch) -> None:
                values = [
                    Summary.Value(tag=_tag(key), simple_value=value)
                    for key, value in epoch.items()
                    if key != "epoch" and value is not None
                ]
                write(step=int(epoch["epoch"] or 0), summary=Summary(value=values))

            write(file_version="brain.Event:2")
            # This has a running TensorBoard forget the points of the emptied files.
            write(step=0, session_log=SessionLog(status=SessionLog.START))
            for epoch in history:
                add(epoch)
            yield add


def _tag(column: str) -> str:
    """A column of the history as a tag, which TensorBoard groups by the part before the slash."""
    score = column.removeprefix("validation_")
    return f"train/{column}" if score == column else f"validation/{score}"
