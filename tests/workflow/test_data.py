"""From a user's or a publisher's files to a table."""

import os
import shutil

import pytest
import yaml
from PIL import Image

from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.data.cache import ImageCache
from fundusgraph.data.eyes import RunData
from fundusgraph.stages import STAGES
from fundusgraph.study.preflight import require_inputs
from tests import miniatures
from tests.helpers import Project
from tests.miniatures import put, put_text
from tests.servers import cut, tree, zipped


def study_of(folder, name="own", /, **entry):
    return Project(folder).write_study(
        splits=1,
        datasets={name: entry},
        tables={"main": {"dataset": name, "rows": ["view_concat"]}},
        figures={"map": None},
    )


@pytest.fixture
def clinic(tmp_path):
    """Ten eyes, with the table, the photographs and the results all in the working folder."""
    put(tmp_path, *(f"{n}.png" for n in range(10)))
    rows = [f"{n},{n % 2},secret{n},{'train' if n < 7 else 'test'}" for n in range(10)]
    put_text(tmp_path / "labels.csv", "image,grade,patient,split", *rows)
    return study_of(tmp_path, labels="labels.csv")


def data_of(project):
    study = project.study()
    return RunData(study.layout, next(iter(study.runs.values())))


def test_a_users_table_with_one_black_photograph_among_ten(clinic):
    Image.new("RGB", (96, 96)).save(clinic.folder / "8.png")
    result = clinic.snakemake()
    assert result.returncode == 0, result.stdout
    assert "8.png is blank" in result.stdout
    data = data_of(clinic)
    assert data.manifest.images == [f"{n}.png" for n in range(10) if n != 8]
    assert len(ImageCache(data.layout.cache(data.run.cache)).pixels) == len(data.split.parts) == 9
    predicted = read_csv(data.layout.predictions(data.run) / "test.csv")
    assert [row["label"] for row in predicted] == ["1", "1"]
    assert "Blank photographs: 1." in (clinic.output / "report.html").read_text()
    assert not any(b"secret" in content for content in tree(clinic.output / "predictions").values())
    assert "Nothing to be done" in clinic.snakemake().stdout


def test_only_a_change_to_the_users_data_calls_for_a_new_check(clinic):
    def stale_after(change):
        assert clinic.run("manifest") == [0]
        change()
        (dataset,) = clinic.study().photographed.values()
        return STAGES["manifest"].is_stale(clinic.study(), dataset.id, dataset)

    assert not stale_after(lambda: put_text(clinic.folder / "notes.txt"))
    assert stale_after(lambda: miniatures.retina("other").save(clinic.folder / "3.png"))
    assert stale_after((clinic.folder / "labels.csv").touch)
    assert stale_after(lambda: os.utime(clinic.folder / "3.png", (0, 0)))
    assert stale_after(
        lambda: study_of(clinic.folder, labels="labels.csv", allow=["missing_image"])
    )
    assert stale_after((clinic.folder / "4.png").unlink)


def test_an_empty_image_folder_stops_before_training_even_if_missing_files_are_allowed(clinic):
    (clinic.folder / "empty").mkdir()
    study_of(clinic.folder, labels="labels.csv", images="empty", allow=["missing_image"])
    result = clinic.snakemake()
    assert result.returncode == 1
    assert "has no graded photograph that can be used" in result.stdout
    assert not (clinic.output / "models").exists()
    assert not clinic.times("data/manifests/*/*")


def test_missing_files_and_leaks_stop_until_allowed_and_then_are_not_trained_on(clinic, capsys):
    assert clinic.run("manifest") == [0]
    (clinic.folder / "0.png").unlink()
    shutil.copy(clinic.folder / "9.png", clinic.folder / "1.png")
    assert clinic.run("manifest", "split") == [1, 1]
    assert "allow: [missing_image, duplicate_leak]" in capsys.readouterr().err
    (listed,) = clinic.output.glob("data/checks/*/problems.csv")
    assert [row["kind"] for row in read_csv(listed)] == ["missing_image", "duplicate_leak"]

    study_of(clinic.folder, labels="labels.csv", allow=["missing_image", "duplicate_leak"])
    assert clinic.run("manifest", "split") == [0, 0]
    parts = data_of(clinic).split.parts
    assert (len(parts), parts["1.png"], parts["9.png"]) == (9, "excluded", "test")


def test_a_study_file_can_be_checked_from_any_folder(clinic, check):
    report = check(clinic.folder / "tiny.yaml")
    assert (report.status, report.samples) == (0, 10)


def test_a_table_with_more_views_than_its_study_says_what_to_set(clinic, capsys):
    put_text(clinic.folder / "labels.csv", "image,grade,patient,eye", "0,1,p,L", "1,1,p,L")
    assert clinic.run("manifest") == [1]
    assert "Set 'views: 2'" in capsys.readouterr().err


def test_the_publishers_archives_alone_give_a_table(tmp_path):
    miniatures.write_messidor2(tmp_path / "unpacked", patients=12)
    files = tree(tmp_path / "unpacked")
    placed = {
        "messidor-2.csv": files.pop("messidor-2.csv"),
        "messidor2-dr-grades.zip": zipped({"messidor_data.csv": files.pop("messidor_data.csv")}),
        **cut("IMAGES.zip", zipped(files), 4),
    }
    (folder := tmp_path / "data/Messidor-2").mkdir(parents=True)
    for name, content in placed.items():
        (folder / name).write_bytes(content)
    project = study_of(tmp_path, "messidor2")
    with (tmp_path / "tiny.yaml").open("a") as study:
        study.write("protocol: paper\n")
    result = project.snakemake("download=false")
    assert result.returncode == 0, result.stdout
    table = (project.output / "tables/main.md").read_text()
    assert "Split by photograph" in table
    assert "keeps its last epoch" in table
    assert placed.items() < tree(folder).items()
    assert "Nothing to be done" in project.snakemake("download=false").stdout


@pytest.mark.parametrize("name", ["mfiddr", "drtid", "messidor2", "fgadr", "chexpert"])
def test_a_dataset_behind_a_form_says_where_to_apply_and_where_to_put_it(tmp_path, name):
    with pytest.raises(DataError, match=rf"https://.* Put .* in {tmp_path}/data/"):
        require_inputs(study_of(tmp_path, name).study())


def test_a_studys_datasets_are_compared_before_training(clinic):
    miniatures.write_fgadr(clinic.folder / "data/FGADR")
    shutil.copy(next(clinic.folder.rglob("Original_Images/0000_1.png")), clinic.folder / "9.png")
    document = yaml.safe_load((clinic.folder / "tiny.yaml").read_text())
    document["tables"]["other"] = {**document["tables"]["main"], "dataset": "fgadr"}
    clinic.write_study(**document)
    assert clinic.run("manifest", "overlap") == [0, 0]
    (row,) = read_csv(clinic.output / "data/overlap.csv")
    assert row["kind"] == "segmenter_leak"
    # The comparison stops nothing, so it is made for `all` and no run waits for it.
    (clinic.output / "data/overlap.csv").unlink()
    assert clinic.planned()["overlap"] == 1
    for_table = clinic.planned(flags=["results/tiny/tables/main.md"])
    assert (for_table["train"], "overlap" in for_table) == (1, False)


def test_radiographs_are_never_cropped_and_their_target_is_part_of_the_id(tmp_path):
    studies = [study_of(tmp_path, "chexpert", options={"target": t}).study() for t in "AB"]
    (first,), (second,) = (study.runs.values() for study in studies)
    assert not first.recipe.preparation.crop
    assert first.id != second.id


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("own", {"labels": "a.csv", "folder": "x"}, "'folder' has no effect"),
        ("idrid", {"labels": "a.csv"}, "use another dataset name"),
        ("own", {"labels": "a.csv", "grades": [False, True]}, "in quotes"),
        ("own", {"labels": "a.csv", "pattern": "(?P<patint>.)"}, "Did you mean 'patient'"),
        ("own", {"labels": "a.csv", "allow": ["missing"]}, "Did you mean 'missing_image'"),
        ("chexpert", {"options": {"uncertain": "negativ"}}, "Did you mean 'negative'"),
    ],
)
def test_a_wrong_dataset_entry_is_explained(tmp_path, name, entry, message):
    with pytest.raises(ConfigError, match=message):
        study_of(tmp_path, name, **entry).study()
