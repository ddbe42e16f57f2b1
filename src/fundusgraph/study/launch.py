"""How a rule's shell finds `fundusgraph`."""

import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.settings import Settings

_PACKAGE = Path(__file__).parents[1]


def shell_function(settings: Settings, conda: bool, variables: Mapping[str, str]) -> str:
    """Bash that defines `fundusgraph`: this very package, on the study that Snakemake resolved.

    Outside conda it takes Snakemake's own interpreter, whose environment need not be activated.
    `variables` are added to its environment.
    """
    python = shlex.quote("python" if conda else sys.executable)
    path = _alone_on_a_path(conda)
    search = f"PYTHONPATH={shlex.quote(str(path))}${{PYTHONPATH:+:$PYTHONPATH}} " if path else ""
    search += "".join(f"{name}={shlex.quote(value)} " for name, value in variables.items())
    options = shlex.join([*settings.as_arguments(), *settings.selection_arguments()])
    return f'fundusgraph() {{ {search}{python} -m fundusgraph "$@" {options}; }}; '


def _alone_on_a_path(conda: bool) -> Path | None:
    if not (_PACKAGE / "_workflow").is_dir():
        return _PACKAGE.parent
    if not conda:
        return None
    # The rest of site-packages would take the place of the environment's own libraries.
    folder = Path(".snakemake/fundusgraph", short_digest(str(_PACKAGE))).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / _PACKAGE.name).symlink_to(_PACKAGE)
    return folder
