"""Two study files of one name, and data that changes under a finished run."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from fundusgraph.cli import main
from fundusgraph.data.phantom.dataset import write_phantoms
from fundusgraph.study.dataset_specs import PhantomSpec
from fundusgraph.study.documents import merge
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings
from tests.helpers import TINY_STUDY

STUDY = {
    "splits": 1,
    "datasets": {"clinic": {"labels": "own.csv"}},
    "tables": {"main": {"dataset": "clinic", "rows": ["backbone"]}},
    "figures": {"map": None},
}


@pytest.fixture(scope="module")
def _clinics(tmp_path_factory):
    """Their tables are alike, and their photographs are not."""
    root = tmp_path_factory.mktemp("clinics")
    for seed, name in enumerate("AB"):
        write_phantoms(root / name, PhantomSpec(10, 1, 64, seed), 1, 1)
        images = sorted(path.name for path in (root / name).glob("images/*"))
        rows = [f"images/{image},{n % 5},p{n}" for n, image in enumerate(images)]
        (root / name / "own.csv").write_text("\n".join(["image,grade,patient", *rows]))
        (root / name / "study.yaml").write_text(yaml.safe_dump(merge(TINY_STUDY, STUDY)))
    return root


@pytest.fixture(autouse=True)
def clinics(_clinics, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(_clinics, tmp_path / "work"))


def root_of(name):
    return load_study(Settings.load({"study": f"{name}/study.yaml"})).layout.root


def train(name):
    for stage in ("manifest", "split", "cache", "train", "predict"):
        assert main([stage, f"--study={name}/study.yaml", "--threads=1"]) == 0
    return weights(root_of(name))


def weights(root):
    (path,) = root.glob("models/*/weights.safetensors")
    return path.read_bytes(), path.stat().st_mtime_ns


@pytest.mark.parametrize("released", [False, True], ids=["new", "of release 0.1.0"])
def test_two_study_files_of_one_name_both_keep_their_models(released):
    first = train("A")
    if released:
        Path("results/study/study.json").unlink()
    second = train("B")
    assert second[0] != first[0]
    assert (train("A"), train("B")) == (first, second)
    assert root_of("A") == Path("results/study")
    assert root_of("B").name.startswith("study-B-")


def test_a_study_that_is_moved_finds_its_results():
    first = train("A")
    Path("A").rename("C")
    assert train("C") == first


def test_a_study_does_not_inherit_the_folder_of_one_that_is_gone():
    train("A")
    shutil.rmtree("A")
    Path("B/own.csv").write_text(Path("B/own.csv").read_text().replace(",4,", ",3,"))
    assert root_of("B") != Path("results/study")


def test_a_variant_of_a_shipped_study_shares_its_folder():
    for name in "AB":
        Path(name, "demo.yaml").write_text("extends: demo")
        study = load_study(Settings.load({"study": f"{name}/demo.yaml"}))
        study.claim_folder()
        assert study.layout.root == Path("results/demo")


def test_a_model_that_is_trained_again_on_other_photographs_is_kept(capsys):
    first = train("A")
    shutil.copytree("B/images", "A/images", dirs_exist_ok=True)
    assert train("A")[0] != first[0]
    (kept,) = Path("results/study/superseded").iterdir()
    assert (kept / "weights.safetensors").read_bytes() == first[0]
    assert (kept / "predictions/clinic/test.csv").exists()
    assert str(kept) in capsys.readouterr().err


def test_git_passes_over_the_results_that_tell_of_patients():
    assert main(["manifest", "--study=A/study.yaml"]) == 0
    subprocess.run(["git", "init", "--quiet", "results"], check=True)
    listed = subprocess.check_output(
        ["git", "-C", "results", "ls-files", "-o", "--exclude-standard"]
    )
    assert {Path(name).name for name in listed.decode().split()} <= {"summary.json"}
