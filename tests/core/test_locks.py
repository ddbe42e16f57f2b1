import subprocess
import sys

from fundusgraph.core.locks import try_lock

HOLD = """
import sys
from pathlib import Path
from fundusgraph.core.locks import try_lock
with try_lock(Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_a_lock_keeps_others_out_until_its_holder_is_killed(tmp_path):
    path, pipes = tmp_path / "new/lock", dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLD, path], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert try_lock(path) is None
        holder.kill()
    with try_lock(path):
        assert try_lock(path) is None
    assert try_lock(path)
