"""The real Snakefile, on a tiny study."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from fundusgraph.core.csvfile import read_csv
from tests.helpers import REPOSITORY, Project, write_deepdrid

OWN_MODEL = """
from torch import nn
from fundusgraph.models import GradingModel, Output

class MeanColour(GradingModel):
    def __init__(self, context, scale=1.0):
        super().__init__(context)
        self.scale, self.head = scale, nn.Linear(3, context.grades)

    def grade(self, batch):
        colour = self.scale * batch.images.mean(dim=(1, 3, 4))
        return Output.from_logits(self.head(colour), colour)
"""


def succeed(project, *settings, **options):
    result = project.snakemake(*settings, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def blocking(folder, *modules):
    """A path on which these modules cannot be imported."""
    folder.mkdir()
    for name in modules:
        (folder / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    return folder


def outputs(project):
    patterns = ("tables/*", "figures/*", "*.csv", "*.html")
    return {p.name: p.read_bytes() for pattern in patterns for p in project.output.glob(pattern)}


def test_only_what_is_deleted_or_new_is_built(tmp_path):
    folder = tmp_path / "a folder's name; with $pecial characters"
    folder.mkdir()
    project = Project(folder).write_study()
    log = succeed(project, f"data_root={folder}")
    assert log.count("SYNTHETIC") == 2
    assert "study=open" in log
    assert set(outputs(project)) == {
        *("main.csv", "main.md", "main.tex", "map.png", "map.pdf"),
        *("metrics.csv", "runs.csv", "statistics.csv", "ledger.csv", "report.html"),
    }
    assert "Nothing to be done" in succeed(project)

    before = project.times("models/*/weights.safetensors")
    assert len(before) == 6
    deleted = min(before)
    shutil.rmtree(deleted.parent)
    succeed(project)
    assert deleted.exists()
    succeed(project.write_study(splits=3))
    after = project.times("models/*/weights.safetensors")
    assert len(after) == 9
    assert [path for path in before if after[path] != before[path]] == [deleted]
    assert "over 3 splits" in (project.output / "tables/main.md").read_text()


def test_changed_data_retrains_and_so_does_changed_code(tmp_path):
    grades = {patient: (patient % 5, patient % 3) for patient in range(1, 13)}
    data = write_deepdrid(tmp_path / "data/DeepDRiD", grades, {20: (0, 1), 21: (2, 4)})
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    project = Project(tmp_path).write_study(
        splits=1,
        models={"colour": {"model": "mine:MeanColour", "settings": {"scale": 2.0}}},
        tables={"main": {"dataset": "deepdrid", "rows": ["colour"]}},
        figures={"map": None},
    )
    assert "SYNTHETIC" not in succeed(project)
    first = project.times("models/*/weights.safetensors")
    cache = project.times("data/cache/*/images.npy")

    (table,) = data.rglob("*training.csv")
    table.touch()
    (tmp_path / "mine.py").write_text(OWN_MODEL + "\n# A comment.\n")
    succeed(project)
    assert project.times("models/*/weights.safetensors") == first

    table.write_text(table.read_text().replace(",1,4,,", ",1,3,,"))
    succeed(project)
    assert project.times("models/*/weights.safetensors").keys() == first.keys()
    assert project.times("models/*/weights.safetensors") != first
    assert project.times("data/cache/*/images.npy") == cache

    second = project.times("models/*/weights.safetensors")
    (tmp_path / "mine.py").write_text(OWN_MODEL.replace("self.scale * ", "-self.scale * "))
    succeed(project)
    (new,) = project.times("models/*/weights.safetensors").items() - second.items()
    assert len(project.times("models/*/weights.safetensors")) == 2
    assert [row["run"] for row in read_csv(project.output / "runs.csv")] == [new[0].parent.name]


def test_predictions_alone_rebuild_the_same_files_without_torch(finished, tmp_path):
    succeed(finished, "from_predictions=true")
    (tmp_path / "reviewer").mkdir()
    reviewer = Project(tmp_path / "reviewer").write_study()
    shutil.copytree(finished.output / "predictions", reviewer.output / "predictions")
    no_torch = blocking(tmp_path / "blocked", "torch", "torchvision", "timm", "safetensors")
    succeed(reviewer, "from_predictions=true", path=[no_torch])
    assert outputs(reviewer) == outputs(finished)

    missing = min(reviewer.output.glob("predictions/*-split*"))
    shutil.rmtree(missing)
    result = reviewer.snakemake("from_predictions=true")
    assert result.returncode == 1
    assert missing.name in result.stdout


def test_a_narrowed_table_is_not_kept_for_the_whole_study_without_snakemakes_records(finished):
    finished.write_study(figures={"map": None})
    succeed(finished, "from_predictions=true", "splits=1")
    shutil.rmtree(finished.folder / ".snakemake")
    succeed(finished, "from_predictions=true")
    for name in ("tables/main.md", "report.html"):
        assert "over 2 splits" in (finished.output / name).read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [("dataroot=x", "Did you mean 'data_root'?"), ("study=open", "DeepDRiD is not at")],
)
def test_a_study_that_cannot_start_says_why_without_a_traceback(tmp_path, setting, message):
    result = Project(tmp_path).write_study().snakemake(setting, "download=false")
    assert result.returncode == 1
    assert message in result.stdout
    assert "Traceback" not in result.stdout


def test_planning_needs_only_what_snakemake_brings(tmp_path):
    # Not numpy, which the SLURM plugin imports. import-linter keeps that out.
    blocked = blocking(
        tmp_path / "blocked", "torch", "scipy", "cv2", "PIL", "matplotlib", "sklearn", "filelock"
    )
    log = succeed(Project(tmp_path).write_study(), flags=["--dry-run"], path=[blocked])
    assert "rule train:" in log


def test_a_lesion_study_is_completed_and_then_rebuilt_without_torch_or_data(segmented, tmp_path):
    shutil.rmtree(next(segmented.output.glob("predictions/analyses/*-attribution-*")))
    weights = segmented.times("*/*/weights.safetensors")
    succeed(segmented)
    assert segmented.times("*/*/weights.safetensors") == weights
    assert "Nothing to be done" in succeed(segmented)

    made = {path: path.read_bytes() for path in segmented.output.glob("figures/*.png")}
    for name in ("data", "segmenters", "models", "figures", ".state"):
        shutil.rmtree(segmented.output / name)
    succeed(segmented, "from_predictions=true", path=[blocking(tmp_path / "blocked", "torch")])
    assert len(made) == 3
    assert {path: path.read_bytes() for path in made} == made


def test_generated_views_are_completed_graded_and_tabled_without_torch_or_data(generated, tmp_path):
    lost = next(generated.output.glob("data/generated/*label_free*/*/*.png"))
    content, weights = lost.read_bytes(), generated.times("generators/*/weights.safetensors")
    lost.unlink()
    succeed(generated)
    assert lost.read_bytes() == content
    assert generated.times("generators/*/weights.safetensors") == weights
    assert "Nothing to be done" in succeed(generated)

    tables = {path: path.read_text() for path in generated.output.glob("tables/*")}
    text = {path.suffix: content for path, content in tables.items()}
    assert [line.split(",")[6] for line in text[".csv"].splitlines()[1:]] == [
        "graded",
        "free",
        "probe",
    ]
    assert "(a) The true grade picks the generator" in text[".md"]
    assert r"\emph{(b) Control \textless{}\&\textgreater{}}" in text[".tex"]
    assert "(b) Control &lt;&amp;&gt;" in (generated.output / "report.html").read_text()
    drawn = (generated.output / "figures/views.png").stat().st_size
    for name in ("data", "generators", "models", "tables", "figures", ".state"):
        shutil.rmtree(generated.output / name)
    succeed(generated, "from_predictions=true", path=[blocking(tmp_path / "blocked", "torch")])
    assert {path: path.read_text() for path in tables} == tables
    assert (generated.output / "figures/views.png").stat().st_size < drawn / 2


def test_the_wheel_carries_a_workflow_that_runs_outside_the_checkout(finished, tmp_path):
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={tmp_path}",
    ]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    carried = tmp_path / "site/fundusgraph/_workflow"
    assert (carried / "envs/cpu.yaml").exists()
    options = {"snakefile": carried / "Snakefile", "path": [tmp_path / "site"]}
    models = carried / "config/models.yaml"
    models.write_text(models.read_text().replace("label: MVGFDR\n", "label: From the wheel\n"))
    succeed(finished, **options)
    assert "From the wheel" in (finished.output / "report.html").read_text()
