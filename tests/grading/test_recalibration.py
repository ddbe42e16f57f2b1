"""`fundusgraph calibrate`: what it fits, what it holds out, and the folder that it writes."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from fundusgraph.cli import main
from fundusgraph.core.errors import ConfigError, DataError, FormatError
from fundusgraph.grading import Result, grade
from fundusgraph.grading.cases import Case
from fundusgraph.grading.recalibration import assign_folds, calibrate, held_out
from fundusgraph.grading.trained import open_models
from fundusgraph.metrics.calibration import Calibration
from tests.helpers import drawn_eye

# A model with segmenters, and a card of the first format.
STORED = Path(__file__).parents[1] / "formats/v1-card/model"
OFFSETS = np.array([1, 0.5, 0, -0.5, -1])


def distorted(count):
    """Labels that are drawn from true probabilities, and those made too sharp and too grave."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (count, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return labels, softmax(2 * (logits - OFFSETS), axis=1)


def test_the_fit_undoes_a_known_distortion():
    fitted = Calibration.fit(*distorted(5000), with_offsets=True)
    assert fitted.temperature == pytest.approx(2, rel=0.05)
    assert fitted.offsets == pytest.approx(OFFSETS, abs=0.1)


def test_offsets_by_hand_and_none_in_a_trained_models_card():
    shifted = Calibration(0.5, offsets=(0, np.log(4))).apply(np.array([[2 / 3, 1 / 3]]))
    assert shifted[0] == pytest.approx([0.5, 0.5])
    assert "offsets" not in Calibration.fit(*distorted(20)).as_json()


def test_no_label_of_a_patient_reaches_their_own_held_out_answer():
    eyes = [
        Result(Case(str(n), (), f"p{n // 2}", label=int(label)), "ok", (), (*chances,))
        for n, (label, chances) in enumerate(zip(*distorted(100), strict=True))
    ]
    folds = assign_folds(eyes)
    assert (folds[::2] == folds[1::2]).all()
    assert np.bincount(folds).tolist() == [20] * 5
    # Swapping a patient's two labels keeps the folds, and changes all that is fitted to them.
    at = next(n for n in range(0, 100, 2) if eyes[n].case.label != eyes[n + 1].case.label)
    swapped = list(eyes)
    for one, other in ((at, at + 1), (at + 1, at)):
        swapped[one] = replace(
            eyes[one], case=replace(eyes[one].case, label=eyes[other].case.label)
        )
    same = [
        one.probabilities == other.probabilities
        for one, other in zip(held_out(eyes), held_out(swapped), strict=True)
    ]
    assert same == (folds == folds[at]).tolist()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """42 patients' eyes, a copy under another name, a lost file and an unlabelled eye."""
    folder, lines = tmp_path_factory.mktemp("clinic"), ["image,patient,grade"]
    for n in range(42):
        label = (0, 2, 1, 3)[n % 4]
        Image.fromarray(drawn_eye(900 + n, size=96, grade=label)).save(folder / f"{n}.png")
        lines.append(f"{n}.png,p{n},{label}")
    Image.open(folder / "0.png").save(folder / "copy.jpg", quality=95)
    lines += ["copy.jpg,q,0", "lost.png,r,2", "1.png,s,"]
    (folder / "eyes.csv").write_text("\n".join(lines))
    return folder / "eyes.csv"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_new_folder_grades_by_its_own_calibration(table, tmp_path, capsys):
    old, new = shutil.copytree(STORED, tmp_path / "old"), tmp_path / "new"
    untouched = contents(old)
    assert main(["calibrate", str(old), str(table), f"--out={new}", "--threads=1"]) == 0
    printed = capsys.readouterr()
    assert contents(old) == untouched
    assert "no true grade: 1." in printed.err
    assert "got no grade: 1." in printed.err
    assert "grades that no eye had: Proliferative." in printed.err
    shutil.rmtree(old)

    card = json.loads((new / "card.json").read_text())
    refit = card["recalibration"]
    assert (refit["after"]["samples"], refit["patients"]) == (43, 42)
    row = next(line for line in printed.out.splitlines() if line.startswith("Log loss"))
    assert row.split()[-2:] == [f"{refit[when]['log_loss']:.3f}" for when in ("before", "after")]
    assert "Refitted after training, on 43 other eyes" in (new / "card.md").read_text()

    results = grade(new, table, tmp_path / "out", page=False, misses=0, threads=1)[:43]
    risks = sorted(eye.p_referable for eye in results if eye.case.label >= 2)
    assert risks == pytest.approx(card["calibration"]["referable"], abs=1e-5)
    assert np.mean([eye.p_referable for eye in results]) == pytest.approx(21 / 43, abs=0.05)
    assert json.loads((tmp_path / "out/metrics.json").read_text())["seen_in_training"] == 43
    assert open_models([new])[0].record["run"].endswith("-calibrated")

    with pytest.raises(DataError, match=r"too few usable eyes.*there are 0 and 0"):
        calibrate(new, table, tmp_path / "again", threads=1)
    assert "calibrated on a photograph of their patient: 43" in capsys.readouterr().err
    assert not (tmp_path / "again").exists()


def test_unfit_input_is_refused_before_anything_is_graded_or_written(table, tmp_path):
    old, new, other = (
        shutil.copytree(STORED, tmp_path / "old"),
        tmp_path / "new",
        tmp_path / "a.csv",
    )
    other.write_text("\n".join(table.read_text().splitlines()[:40]))
    with pytest.raises(DataError, match=r"It takes 20 patients.*there are 19 and 20"):
        calibrate(old, other, new)
    other.write_text(table.read_text() + "\n2.png,t,7")
    with pytest.raises(DataError, match="not on the model's scale, such as '7'"):
        calibrate(old, other, new)
    for out, message in ((old, "never replaced"), (old / "inner", "in the old model's folder")):
        with pytest.raises(ConfigError, match=message):
            calibrate(old, table, out)
    (old / "seen.txt").unlink()
    with pytest.raises(FormatError, match="does not list what it has learnt from"):
        calibrate(old, table, new)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "old"]


def test_a_table_whose_grades_are_not_read_is_told_so(model, tmp_path):
    (tmp_path / "t.csv").write_text("image,Final grade\na.png,2\n")
    with pytest.raises(DataError, match=r"no true grades.*--column grade=NAME"):
        calibrate(model, tmp_path / "t.csv", tmp_path / "new")
