"""The doctor's report: as lines of text, and as a file that can be attached to a bug report."""

import getpass
import json
import re
import socket
import sys
import tempfile
import textwrap
from contextlib import suppress
from pathlib import Path

from fundusgraph.core.errors import ConfigError, FormatError
from fundusgraph.core.formats import Format, Record

DOCTOR = Format("doctor", 1, ())

# A path in quotes may hold spaces. The second pattern also takes the host of an address.
_PATHS = re.compile(r"""(['"])(?:~|[A-Za-z]:)?[/\\].*?\1|(?<![\w.])(?:~|[A-Za-z]:)?[/\\][^\s'"]+""")


def require_free(folder: Path) -> None:
    """Raise if the report would overwrite a file that is no earlier report."""
    if DOCTOR.path(folder).exists():
        try:
            DOCTOR.read(folder)
        except FormatError:
            raise ConfigError(
                f"{DOCTOR.path(folder)} is not a report of `fundusgraph doctor`, and would be "
                "overwritten. Move it, or name another folder with --out."
            ) from None


def anonymous(report: Record) -> Record:
    """The report without paths, the user's name or the host's. Only errors can hold those."""

    def redact(fields: Record) -> Record:
        errors = {
            key: _redacted(fields[key]) for key in ("problem", "complaint") if fields.get(key)
        }
        return fields | errors

    return json.loads(json.dumps(report), object_hook=redact)


def result_line(check: Record) -> str:
    """One check's result, as `fundusgraph doctor` prints it."""
    status = {"passed": "ok", "failed": "FAILED", "skipped": "skipped"}[check["status"]]
    return textwrap.fill(
        f"{check['name']}: {check.get('problem') or _summary(check)}",
        100,
        initial_indent=f"{status:<8}",
        subsequent_indent=" " * 10,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _summary(check: Record) -> str:
    if check["status"] == "skipped":
        return check["reason"]
    found = check["found"]
    if "cards" in found:
        build = f"CUDA {found['cuda']}" if found["cuda"] else "no CUDA"
        cards = sorted({"{name}, with driver {driver}".format(**card) for card in found["cards"]})
        listed = "; ".join(cards) or f"no GPU ({found['complaint']})"
        return f"{found['torch']}, built for {build}. nvidia-smi lists {listed}."
    if "precision" in found:
        return "{kind} ({device}), {precision}, threads: {threads}.".format(**found)
    if "run_hours" in found:
        return (
            f"{found['network']}: {1 / found['seconds']:,.2f} eyes a second, {found['at_once']} at "
            f"once, in {found['peak_bytes'] / 1e9:.1f} GB. One run on {found['dataset']} takes "
            f"about {found['run_hours']:,.1f} hours."
        )
    return (
        f"trains, resumes and predicts on {check['on']}, and differs from the CPU by "
        f"{found['difference_from_cpu']:.2%}."
    )


def _redacted(text: str) -> str:
    folders, names = [tempfile.gettempdir(), sys.prefix], [socket.gethostname()]
    names.append(names[0].partition(".")[0])
    with suppress(KeyError, OSError, RuntimeError):  # A container's user may have no name or home.
        folders += [str(Path.cwd()), str(Path.home())]
        names.append(getpass.getuser())
    # These may hold spaces, at which an unquoted path would seem to end.
    for folder in sorted(folders, key=len, reverse=True):
        text = text.replace(folder, "/folder") if " " in folder else text
    text = _PATHS.sub("<path>", text)
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "<name>", text)
    return text
