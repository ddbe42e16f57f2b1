"""What a module in `data.datasets` exports: how to read, recognise and mock its dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fundusgraph.data.manifest import Manifest
from fundusgraph.data.phantom.mock import Cohort, MockEye

# The paths of the files and folders under a folder, by their names in lower case.
FolderIndex = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class MockLayout:
    """How to imitate a dataset with drawn eyes, for tests and for rehearsing a study.

    Args:
        cohort: The eyes to draw. There must be enough for every grade to reach every part of a
            drawn split.
        write: Saves the drawn eyes under a folder, in the publisher's layout.
    """

    cohort: Cohort
    write: Callable[[Path, Sequence[MockEye]], None]


@dataclass(frozen=True)
class DatasetFormat:
    """How to read, recognise and mock one dataset. A dataset's module exports one as `FORMAT`.

    Args:
        read: Returns the manifest of a folder, and opens no photograph. Its further arguments are
            the `options` of the dataset's entry in the config.
        recognise: Tells from a `FolderIndex` whether the folder holds this dataset.
        mock: The dataset's layout with drawn eyes, if it has one.
        grades: The number of grades on its scale.

    Example:
        FORMAT = DatasetFormat(read_toy, recognise=lambda names: "toy_grades.csv" in names)
    """

    read: Callable[..., Manifest]
    recognise: Callable[[FolderIndex], bool]
    mock: MockLayout | None = None
    grades: int = 5
