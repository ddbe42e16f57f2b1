"""Starting a study's jobs: the lock on its results, and how a rule's shell finds `fundusgraph`."""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.settings import Settings

_PACKAGE = Path(__file__).parents[1]
_IN_WORKFLOW = "FUNDUSGRAPH_IN_WORKFLOW"


def in_workflow() -> bool:
    """Whether Snakemake started this process, and not a user."""
    return _IN_WORKFLOW in os.environ


def lock_until_exit(path: Path) -> bool:
    """Lock the file for the rest of this process. Return False if another process has it.

    This cannot use `core.locks`, because Snakemake does not bring filelock.
    """
    import fcntl  # Windows lacks it, and every command imports this module.

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(path, os.O_CREAT | os.O_RDWR, 0o666), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error is from a cluster's file system that has no locks, and must do without.
        return not isinstance(error, BlockingIOError)
    return True


def keep_conda_to_conda_forge() -> None:
    """Make conda's channel `defaults` mean conda-forge, for the environments that Snakemake builds.

    Miniconda adds `defaults` to every environment, and stops until Anaconda's terms for it are
    accepted. It asks before it reads the environment's file, so `nodefaults` there is no cure, and
    conda 26.7 takes that word for the name of a channel.
    """
    os.environ.setdefault("CONDA_DEFAULT_CHANNELS", "conda-forge")


def shell_function(settings: Settings, conda: bool, variables: Mapping[str, str]) -> str:
    """Return Bash that defines `fundusgraph` as this package, on the study that Snakemake loaded.

    Outside conda the function takes Snakemake's interpreter, whose environment need not be
    activated. `variables` are added to the command's environment.
    """
    python = shlex.quote("python" if conda else sys.executable)
    path = _import_path(conda)
    prefix = f"PYTHONPATH={shlex.quote(str(path))}${{PYTHONPATH:+:$PYTHONPATH}} " if path else ""
    for name, value in {_IN_WORKFLOW: "1", **variables}.items():
        prefix += f"{name}={shlex.quote(value)} "
    options = shlex.join([*settings.as_arguments(), *settings.selection_arguments()])
    return f'fundusgraph() {{ {prefix}{python} -m fundusgraph "$@" {options}; }}; '


def _import_path(conda: bool) -> Path | None:
    """A folder from which a job can import this package and no other, if the job needs one."""
    if not (_PACKAGE / "_workflow").is_dir():
        return _PACKAGE.parent
    if not conda:
        return None
    # The rest of site-packages would take the place of the conda environment's libraries.
    folder = Path(".snakemake/fundusgraph", short_digest(str(_PACKAGE))).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (folder / _PACKAGE.name).symlink_to(_PACKAGE)
    return folder
