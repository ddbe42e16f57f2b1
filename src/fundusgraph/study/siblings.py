"""Taking a trained network from a sibling: another study in the same results folder.

A network is copied and not linked, so that nothing done in one study can reach into another.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_file, atomic_folder
from fundusgraph.core.formats import Format
from fundusgraph.core.hashing import file_digest, files_under, short_digest
from fundusgraph.core.locks import wait_for_lock
from fundusgraph.core.progress import say
from fundusgraph.core.search import entries
from fundusgraph.study.layout import Layout


@dataclass(frozen=True)
class SharedNetwork:
    """The folder of a model, segmenter or generator, which a sibling may have trained already.

    Attributes:
        folder: Where it belongs in this study. Its name is the id, which covers the settings.
        checksum: The checksum of this study's training data, which no id covers.
        is_sound: Tells whether a folder with that checksum may be used.
        whole: Whether to copy all that the folder holds, and not only the format's files.
    """

    layout: Layout
    format: Format
    folder: Path
    checksum: str
    is_sound: Callable[[Path], bool]
    whole: bool = False

    def is_in(self, folder: Path) -> bool:
        """Whether `folder` holds this network, intact and trained on this study's data."""
        return self.format.is_current(folder, self.checksum) and self.is_sound(folder)

    def copy(self, before_replacing: Callable[[], None] = lambda: None) -> bool:
        """Copy the network from the first sibling that has it, and return whether one had."""
        for sibling in siblings(self.layout, self.format.path(self.folder)):
            source = sibling / self.folder.relative_to(self.layout.root)
            # The sibling may be unreadable or damaged, or be deleted while we read it.
            with suppress(OSError, FormatError):
                if self.is_in(source):
                    with atomic_folder(self.folder) as partial:
                        self._copy_files(source, partial)
                        before_replacing()
                    shutil.rmtree(self.layout.checkpoints / self.folder.name, ignore_errors=True)
                    say(f"{self.folder.name}: copied from {sibling}, which has trained it already.")
                    return True
        return False

    def copy_or_train(
        self, train: Callable[[], None], before_replacing: Callable[[], None] = lambda: None
    ) -> None:
        """Wait for any sibling that is training the network. Then copy it, or else call `train`."""
        with turn(self.layout, self.format.path(self.folder), self.checksum):
            if not self.copy(before_replacing):
                train()

    def _copy_files(self, source: Path, target: Path) -> None:
        # The record goes first and the weights last, so the check fails if the source is replaced.
        record, *others = self.format.paths(source)
        for file in files_under(source) if self.whole else (record, *reversed(others)):
            (copy := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        if not self.is_in(target):
            raise FormatError(f"{source} changed while it was being copied.")


def has_recorded_weights(stored: Format, folder: Path) -> bool:
    """Whether the folder's weights have the checksum that its record gives."""
    return stored.read(folder)["weights_sha256"] == file_digest(folder / "weights.safetensors")


def siblings(layout: Layout, output: Path) -> list[Path]:
    """The studies that may supply a job's output. There are none if the user has forced the job."""
    if layout.forced(output).exists():
        return []
    folders = sorted(Path(entry) for entry in entries(layout.root.parent) if entry.is_dir())
    return [folder for folder in folders if folder.name != layout.root.name]


def copy_file(layout: Layout, file: Path, studies: list[Path]) -> None:
    """Copy a file, whose path says all that it rests on, from the first study that has it."""
    for study in studies:
        with suppress(OSError):
            if (source := study / file.relative_to(layout.root)).is_file():
                with atomic_file(file) as partial:
                    shutil.copyfile(source, partial)
                return


@contextmanager
def turn(layout: Layout, output: Path, checksum: str) -> Iterator[None]:
    """Let one study at a time build this output from this data.

    A job must have claimed its GPU before, or two jobs could each hold what the other waits for.
    """
    name = output.relative_to(layout.root).as_posix()
    lock = layout.shared_locks / f"{short_digest([name, checksum])}.lock"
    with ExitStack() as held:
        # Another user may own the locks. At worst, both then train the network.
        with suppress(PermissionError):
            held.enter_context(wait_for_lock(lock, f"Another study is making {name}. Waiting."))
        yield
        layout.forced(output).unlink(missing_ok=True)
