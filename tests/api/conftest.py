import shutil
import warnings

import pytest

import fundusgraph


@pytest.fixture(autouse=True)
def _expected_warnings():
    """The tiny models learn from a few phantoms, and say so."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(SYNTHETIC|referable validation eyes|unlike those)")
        yield


@pytest.fixture
def trained(_finished):
    """The tiny study, trained and shared. Tests must not change it."""
    return _finished


@pytest.fixture
def lesion_study(_segmented):
    """The tiny study of PARAGraph, likewise."""
    return _segmented


@pytest.fixture(scope="session")
def model(_finished):
    return next(_finished.output.glob("models/*-mvgfdr-split1-*"))


@pytest.fixture(scope="session")
def graph_model(_segmented):
    return next(_segmented.output.glob("models/*-paragraph-split1-*"))


@pytest.fixture(scope="session")
def grader(model):
    with pytest.warns(UserWarning, match="SYNTHETIC|referable validation eyes"):
        return fundusgraph.load(str(model), device="cpu")


@pytest.fixture
def photos(_finished, tmp_path):
    """A folder with two patients' photographs, named like 1_left_2.png."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for file in _finished.output.glob("data/phantoms/*/images/synthetic-test-0000[12]_*"):
        shutil.copy(file, folder / file.name.removeprefix("synthetic-test-0000"))
    return folder
