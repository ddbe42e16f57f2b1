"""`check`, `segment` and `grade` use nothing that Windows lacks or forbids."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fundusgraph.core.csvfile import read_csv

# Neither has a place in the code page of Western Europe.
NAMES = ("眼_left.png", "глаз_right.png")


@pytest.mark.skipif(sys.platform != "linux", reason="the open files are read from /proc")
def test_the_users_commands_work_within_the_limits_of_windows(segmented, tmp_path):
    photographs = tmp_path / "photographs"
    photographs.mkdir()
    drawn = sorted(segmented.output.glob("data/phantoms/*/images/*.png"))
    for name, source in zip(NAMES, drawn, strict=False):
        shutil.copy(source, photographs / name)
    rows = [f"{name},{grade},{grade}" for grade, name in enumerate([*NAMES, "缺.png"])]
    (photographs / "labels.csv").write_text("\n".join(["image,patient,grade", *rows]), "utf-8")

    model = next(segmented.output.glob("models/*"))
    study = [f"--{name}={segmented.settings[name]}" for name in ("study", "results")]
    check = ["check", "photographs/labels.csv"]
    segment = ["segment", "photographs", "--out=outlined", "--threads=1", *study]
    grade = ["grade", str(model), "photographs", "--out=graded", "--threads=1", "--device=cpu"]
    # The second calls replace the files of the first.
    commands = map(json.dumps, [check, segment, segment, grade, grade])
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("as_on_windows.py"), *commands],
        cwd=tmp_path,
        env={**os.environ, "PYTHONIOENCODING": "cp1252", "PYTHONWARNDEFAULTENCODING": "1"},
        capture_output=True,
        encoding="cp1252",
    )

    assert done.returncode == 0, done.stderr
    *checked, outcome = done.stdout.splitlines()
    # The check fails, as it should, for the photograph that is missing.
    assert json.loads(outcome) == {"statuses": [1, 0, 0, 0, 0], "faults": []}, done.stderr
    assert "?.png" in "\n".join(checked)
    outlined = {row["photograph"] for row in read_csv(tmp_path / "outlined/photographs.csv")}
    graded = {row["images"] for row in read_csv(tmp_path / "graded/grades.csv")}
    assert outlined == graded == set(NAMES)
