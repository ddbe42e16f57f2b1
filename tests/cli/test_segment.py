import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.data.masks import CODES, LESIONS, read_mask
from fundusgraph.data.ready_masks import match_masks
from fundusgraph.grading.folders import list_pictures
from tests.helpers import write_dicom


@pytest.fixture
def photographs(segmented, tmp_path):
    """A phantom with exudates, enlarged, and off-centre in a wide frame."""
    mask = min(segmented.output.glob("data/phantoms/*/structures/*_EX.png"))
    with Image.open(mask.parents[1] / "images" / mask.name.replace("_EX", "")) as eye:
        frame = Image.new("RGB", (400, 280), eye.getpixel((0, 0)))
        frame.paste(eye.resize((256, 256)), (100, 10))
    (tmp_path / "in/visit 2").mkdir(parents=True)
    for name in ("=eye.png", "=eye.tif", "visit 2/b.png"):
        frame.save(tmp_path / "in" / name)
    truth = np.zeros((280, 400), bool)
    truth[10:266, 100:356] = read_mask(mask).repeat(4, 0).repeat(4, 1)
    return tmp_path / "in", truth


def segment(project, source, out, *more):
    settings = (f"--{name}={project.settings[name]}" for name in ("study", "results"))
    return main(["segment", str(source), f"--out={out}", *settings, "--threads=1", *more])


def test_masks_and_tables_are_in_the_photographs_own_pixels(segmented, photographs, capsys):
    source, truth = photographs
    out = source / "out"
    assert [segment(segmented, source, out) for _ in range(2)] == [0, 0]
    assert "SYNTHETIC" in capsys.readouterr().err
    rows = {row["photograph"]: row for row in read_csv(out / "photographs.csv")}
    assert list(rows) == ["=eye.png", "=eye.tif", "visit 2/b.png"]
    assert len(list(out.glob("overlays/**/*.jpg"))) == 3
    matched = match_masks(out / "masks", rows)
    assert all(masks.keys() == CODES.keys() for masks in matched.values())

    mask = read_mask(matched["visit 2/b.png"]["hard_exudates"])
    assert (mask & truth).sum() > 0.4 * (mask | truth).sum()
    lesions = [row for row in read_csv(out / "lesions.csv") if row["photograph"] == "visit 2/b.png"]
    assert len(lesions) == sum(int(rows["visit 2/b.png"][name]) for name in LESIONS)
    exudates = [row for row in lesions if row["type"] == "hard_exudates"]
    largest = max(exudates, key=lambda row: float(row["area"]))
    assert truth[int(float(largest["y"])), int(float(largest["x"]))]
    assert sum(float(row["area"]) for row in exudates) == pytest.approx(mask.sum(), rel=0.15)


def test_a_bad_photograph_is_named_and_costs_no_other(segmented, photographs, tmp_path, capsys):
    source, _ = photographs
    (source / "broken.jpg").write_text("no picture")
    assert segment(segmented, source, tmp_path / "out") == 1
    assert "broken.jpg is not a JPEG" in capsys.readouterr().err
    statuses = [row["status"] for row in read_csv(tmp_path / "out/photographs.csv")]
    assert statuses == ["ok", "ok", "unusable", "ok"]


def test_what_is_missing_is_explained(segmented, photographs, tmp_path, capsys):
    source, _ = photographs
    (tmp_path / "empty").mkdir()
    for arguments, message in (
        ([tmp_path / "none"], "does not exist"),
        ([tmp_path / "empty"], "holds no JPEG"),
        ([source, f"--results={tmp_path}"], "Train the segmenters with"),
        ([source, f"--disc={source}"], "is not a segmenter folder"),
    ):
        assert segment(segmented, arguments[0], tmp_path / "out", *arguments[1:]) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_users_own_masks_are_not_overwritten(segmented, photographs, capsys):
    source, _ = photographs
    (source / "masks").mkdir()
    (source / "masks/=eye.png_MA.png").write_text("mine")
    assert segment(segmented, source, source) == 1
    assert "would be overwritten" in capsys.readouterr().err
    assert (source / "masks/=eye.png_MA.png").read_text() == "mine"


def test_an_earlier_output_among_the_photographs_is_passed_over(segmented, photographs, tmp_path):
    source, _ = photographs
    for out in (source / "first", tmp_path / "second"):
        assert segment(segmented, source, out) == 0
    first, second = (out / "photographs.csv" for out in (source / "first", tmp_path / "second"))
    assert second.read_text() == first.read_text()


def test_it_takes_the_same_files_as_grading_does(segmented, photographs, tmp_path):
    source, _ = photographs
    with Image.open(source / "=eye.png") as picture:
        picture.save(source / "c.webp", lossless=True)
        for name in ("IM0001", "1.2.840.7"):
            write_dicom(source / name, np.asarray(picture), "RGB")
    (source / "README").write_text("no picture")
    assert segment(segmented, source, tmp_path / "out") == 0
    rows = {row.pop("photograph"): row for row in read_csv(tmp_path / "out/photographs.csv")}
    assert sorted(rows) == sorted(list_pictures(source)[0])
    assert [rows[name] for name in ("c.webp", "IM0001", "1.2.840.7")] == [rows["=eye.png"]] * 3
    assert (tmp_path / "out/overlays/1.2.840.7.jpg").exists()
    matched = match_masks(tmp_path / "out/masks", rows)
    assert all(masks.keys() == CODES.keys() for masks in matched.values())


def test_corrections_are_kept_and_named(segmented, photographs, tmp_path, capsys):
    source, out = photographs[0], tmp_path / "out"
    assert segment(segmented, source, out) == 0
    edited = ("masks/visit 2/b_MA.png", "overlays/visit 2/b.jpg", "photographs.csv")
    for name in (*edited, "masks/c_EX.png"):
        (out / name).write_text("corrected")
    shutil.copy(source / "=eye.png", source / "c.png")
    for _ in range(2):
        capsys.readouterr()
        assert segment(segmented, source, out) == 0
        said = capsys.readouterr().err.splitlines()
        kept = {line.strip() for line in said if line.startswith("  ")}
        assert kept == {*edited, "masks/c_EX.png"}
        assert {(out / name).read_text() for name in kept} == {"corrected"}
    assert len(list(read_csv(out / "photographs.new.csv"))) == 4
    assert "c.png" in {row["photograph"] for row in read_csv(out / "lesions.csv")}

    subprocess.run(["git", "init", "--quiet", out], check=True)
    assert not subprocess.check_output(["git", "status", "--short"], cwd=out)


def test_a_mask_that_nobody_changed_follows_its_photograph(segmented, photographs, tmp_path):
    photograph, out = photographs[0] / "=eye.png", tmp_path / "out"
    assert segment(segmented, photograph, out) == 0
    with Image.open(photograph) as picture:
        picture.resize((200, 140)).save(photograph)
    assert segment(segmented, photograph, out) == 0
    assert read_mask(out / "masks/=eye_EX.png").shape == (140, 200)
