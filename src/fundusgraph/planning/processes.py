"""Calling a function in a process of its own.

An error on a GPU spoils all later work of its process, and a crash or a lack of memory ends it.
The function is named, so that the caller need not import torch.
"""

import io
import multiprocessing
import pkgutil
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from itertools import takewhile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.formats import Record


class CallError(FundusgraphError):
    """A call that did not return.

    `kind` is "explained" for one of our errors, whose message has its cure; "killed"; "timeout";
    or else the name of the exception's class. `frames` is the traceback, without private paths.
    """

    def __init__(self, message: str, kind: str, frames: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.kind, self.frames = kind, list(frames)

    @classmethod
    def of(cls, error: Exception) -> "CallError":
        """Describe an exception that was just caught."""
        if isinstance(error, FundusgraphError):
            return cls(str(error), "explained")
        frames = [
            f"{_module_path(frame.filename)}:{frame.lineno} in {frame.name}"
            for frame in traceback.extract_tb(error.__traceback__)
        ]
        kind = type(error).__name__
        return cls(f"{kind}: {' '.join(str(error).split())[:500]}", kind, frames)


def call_in_process(
    function: str, *arguments: Any, seconds: float | None = None, quiet: bool = False
) -> Record:
    """Call "module:function" in a new process, and return its result or raise a `CallError`.

    The process is killed after `seconds`. If `quiet`, its messages of progress are dropped.
    """
    context: Any = multiprocessing.get_context("spawn")
    if sys.platform == "linux":
        # The server imports torch once. It must never touch CUDA, which a fork would break, and so
        # it leaves out diffusers, which looks for a GPU as it is imported.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["fundusgraph.planning.profiling"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, function, arguments, quiet))
    try:
        process.start()
    except (EOFError, ConnectionError):
        raise CallError("torch crashes as it is imported.", "ImportError") from None
    sender.close()
    try:
        if not receiver.poll(seconds):
            raise CallError(f"It was stopped after {seconds:.0f} s.", "timeout")
        result, failure = receiver.recv()
    except EOFError:
        process.join()
        cause = ", most likely for lack of memory" * (process.exitcode == -9)
        raise CallError(f"Its process ended with {process.exitcode}{cause}.", "killed") from None
    else:
        process.join(10)  # To let it clean up.
    finally:
        process.kill()
        process.join(10)  # A process that hangs in a driver outlasts even this.
        receiver.close()
    if failure:
        raise CallError(*failure)
    return result


def _answer(sender: Connection, function: str, arguments: Sequence[Any], quiet: bool) -> None:
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
    try:
        with redirect_stderr(io.StringIO() if quiet else sys.stderr):
            sender.send((pkgutil.resolve_name(function)(*arguments), None))
    except KeyboardInterrupt:
        pass  # The parent is interrupted too, and says so.
    except Exception as error:
        failure = CallError.of(error)
        sender.send((None, (str(failure), failure.kind, failure.frames)))


def _module_path(filename: str) -> str:
    """A source file's path from its top package, or its bare name if it is in none."""
    path = Path(filename)
    packages = list(takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents))
    return path.relative_to(packages[-1].parent).as_posix() if packages else path.name
