"""Runs `fundusgraph` commands under the limits of Windows, and prints what broke them.

    python as_on_windows.py '["check", "labels.csv"]' '["grade", "photographs"]'

The limits hold only for fundusgraph's own code, as its libraries take other paths on Windows.
"""

import builtins
import json
import os
import sys
import sysconfig
import warnings
from contextlib import suppress
from pathlib import Path

MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty"}
FUNCTIONS = (
    *("chown", "fchmod", "fork", "getgid", "getloadavg", "geteuid", "getuid", "killpg", "mkfifo"),
    *("nice", "posix_fadvise", "pread", "sched_getaffinity", "setsid", "statvfs", "sysconf"),
    *("uname", "O_DIRECTORY", "O_NOFOLLOW", "O_NONBLOCK"),
    "symlink",  # It exists, but needs an administrator.
)
STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen")
faults = []


def is_ours(frame):
    return frame.f_globals.get("__name__", "").startswith("fundusgraph")


def block_modules():
    real = builtins.__import__

    def guarded(name, globals=None, locals=None, fromlist=(), level=0):
        if name in MODULES and not level and is_ours(sys._getframe(1)):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return real(name, globals, locals, fromlist, level)

    builtins.__import__ = guarded


def hide_functions():
    hidden = {name: vars(os).pop(name) for name in FUNCTIONS if name in vars(os)}

    def lookup(name):
        if name not in hidden or is_ours(sys._getframe(1)):
            raise AttributeError(f"module 'os' has no attribute {name!r}")
        return hidden[name]

    os.__getattr__ = lookup


def open_files():
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            yield descriptor.readlink()
    mapped = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines())
    yield from (Path(os.fsdecode(fields[5])) for fields in mapped if len(fields) == 6)


def note_open_files(event, arguments):
    """Windows neither moves, replaces nor deletes an open file, or a folder that holds one."""
    if count := {"os.rename": 2, "os.remove": 1, "shutil.rmtree": 1}.get(event):
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename.startswith(STANDARD_LIBRARY):
            frame = frame.f_back
        if is_ours(frame):
            paths = [Path(path).resolve() for path in arguments[:count]]
            held = (file for file in open_files() if any(map(file.is_relative_to, paths)))
            faults.extend(f"{event} while {file} is open" for file in held)


if __name__ == "__main__":
    import shutil  # noqa: F401  It lists the functions of `os` as it loads.

    block_modules()
    hide_functions()
    sys.addaudithook(note_open_files)
    # A file that is opened with no encoding would be read in the system's code page.
    warnings.filterwarnings("error", category=EncodingWarning, module="fundusgraph")
    from fundusgraph.cli import main

    statuses = [main(json.loads(command)) for command in sys.argv[1:]]
    print(json.dumps({"statuses": statuses, "faults": faults}))
