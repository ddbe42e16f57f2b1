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
Work in that folder:
    cd {folder}

1. Make one table from drawn phantoms, which needs no data and takes a minute or two. Then open
   results/demo/report.html. Without --config, the whole demo runs.
    snakemake --cores all --config tables=mvgfdr_table1 splits=1

2. Write a model of your own in mine.py:
    from torch import nn
    from fundusgraph.models import GradingModel, Output

    class MeanColour(GradingModel):
        def __init__(self, context):
            super().__init__(context)
            self.head = nn.Linear(3 * context.views, context.grades)

        def grade(self, batch):  # batch.images is (eyes, views, 3, size, size)
            colours = batch.images.mean(dim=(3, 4)).flatten(1)
            return Output.from_logits(self.head(colours), colours)

3. Give it a row in a study file, mine.yaml:
    extends: demo
    models:
      mine: {{model: "mine:MeanColour"}}
    tables:
      mine: {{dataset: phantom, rows: [mine, mvgfdr], columns: [accuracy, qwk]}}

4. Check it on one batch, and then train and compare it:
    fundusgraph try mine --study mine.yaml
    snakemake --cores all --config study=mine.yaml

To train on your own photographs, begin with `fundusgraph check labels.csv`.
Training needs the extra 'train', and the whole demo also 'generate'; or pass --use-conda.
config/config.yaml holds the default settings. To use DVC, run `git init` first."""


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
