"""Laying a study out for DVC, which wants each of its outputs to exist inside the repository."""

import shutil
from pathlib import Path

from fundusgraph.core.files import atomic_folder
from fundusgraph.core.progress import say
from fundusgraph.core.search import walk
from fundusgraph.study.documents import read_yaml
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Study
from fundusgraph.study.settings import Settings

# The datasets whose licences allow passing them on.
_OPEN = ("deepdrid", "idrid")


def link_for_dvc(study: Study) -> None:
    """Link the datasets that are at hand into the results. dvc.yaml names the same folders."""
    layout = study.layout
    for folder in layout.shared_folders:
        folder.mkdir(parents=True, exist_ok=True)
    entries = read_yaml((study.settings or Settings()).config_dir / "datasets.yaml")
    folders = {name: entry["folder"] for name, entry in entries.items() if "folder" in entry}
    used = study.photographed.values()
    folders |= {data.name: data.folder for data in used if data.folder and not data.synthetic}
    for name, written in folders.items():
        _link(layout, name, layout.data_root / Path(written).expanduser())


def _link(layout: Layout, name: str, source: Path) -> None:
    """Link a dataset file by file, because DVC follows no link to a folder."""
    target = (
        layout.published_datasets if name in _OPEN else layout.restricted_datasets
    ) / source.name
    if source.resolve().is_relative_to(target.parent.resolve()):  # DVC pulled this copy.
        return
    if files := [Path(entry.path) for entry in walk(source) if entry.is_file()]:
        with atomic_folder(target) as partial:
            for file in files:
                (link := partial / file.relative_to(source)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                link.symlink_to(file.resolve())
        say(f"{source} is linked as {target}.")
    elif not any(entry.is_file() for entry in walk(target)):  # Its links lead nowhere now.
        shutil.rmtree(target, ignore_errors=True)
