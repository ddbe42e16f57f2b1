"""One GPU to a job, on a machine that has several."""

import os
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import IO

from fundusgraph.core.locks import try_lock
from fundusgraph.core.progress import say

_PAUSE = 2.0


def claim_gpu(count: int) -> int:
    """The index of one that no other job of this user holds. It is held until the process ends."""
    return _claim(count)[0]


@cache
def _claim(count: int) -> tuple[int, IO[bytes]]:
    # By the driver's names, which mean the same in every process.
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    folder = Path(tempfile.gettempdir()) / f"fundusgraph-{os.getuid()}"
    waiting = False
    while True:
        for index, name in enumerate(names[:count]):
            if lock := try_lock(folder / f"gpu-{name.strip().replace('/', '-')}"):
                return index, lock
        if not waiting:
            say(f"Other jobs hold all {count} GPUs. Waiting for one.")
        waiting = True
        time.sleep(_PAUSE)
