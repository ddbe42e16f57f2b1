"""Write the workflow into a folder, to run it without a clone of the repository."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fundusgraph.core.errors import ConfigError, listing
from fundusgraph.core.files import atomic_file
from fundusgraph.study.documents import workflow_root

# pyproject.toml puts the same into the wheel.
_FOLDERS = ("workflow", "config", "envs", "profiles")
_FILES = ("Snakefile", "dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore")

_NEXT = """
To run the demo, on drawn phantoms:
    cd {folder}
    snakemake --cores all
That needs the extras 'train' and 'generate', or else --use-conda.
config/config.yaml names the study. To use DVC, run `git init` there first."""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if it does not exist")


def run(options: Namespace) -> None:
    source, folder = workflow_root(), options.folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file. Name a folder, new or not, for the workflow.")
    written, kept = 0, []
    for name in workflow_files(source):
        content, target = (source / name).read_bytes(), folder / name
        if not (target.exists() or target.is_symlink()):
            with atomic_file(target) as partial:
                partial.write_bytes(content)
            written += 1
        elif not target.is_file() or target.read_bytes() != content:
            kept.append(str(name))
    print(f"Files written to {folder}: {written}.")
    if kept:
        print(
            "These differ from this release's, and are left as they are. To renew one, delete it "
            f"and run this again:{listing(kept, len(kept))}"
        )
    print(_NEXT.format(folder=shlex.quote(str(folder))))


def workflow_files(root: Path) -> list[Path]:
    """List the workflow's files relative to `root`, without hidden files and caches."""
    found = (path for name in _FOLDERS for path in (root / name).rglob("*") if path.is_file())
    names = sorted(path.relative_to(root) for path in found)
    wanted = (
        name for name in names if not any(part.startswith((".", "__")) for part in name.parts)
    )
    return [*map(Path, _FILES), *wanted]
