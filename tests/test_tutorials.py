"""Every command and example of the two tutorials runs as it is printed, on phantoms."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from PIL import Image

from fundusgraph.api import grader
from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.grading import command, recalibration
from fundusgraph.study.documents import merge, read_yaml
from tests.helpers import REPOSITORY, TINY_STUDY, drawn_eye

# The tiny models learn from a few phantoms, and say so.
pytestmark = pytest.mark.filterwarnings("ignore:.*(SYNTHETIC|referable validation|unlike those)")


def follow(page):
    """Do what the page says in the working folder, and yield each command once it has succeeded."""
    text = (REPOSITORY / "docs" / page).read_text()
    for before, language, block in re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", text, re.DOTALL):
        if saved := re.search(r"Save this as `(.+)`:$", before):
            Path(saved[1]).write_text(block)
        elif language == "python":
            exec(block, {})
        elif language == "bash":
            for line in block.splitlines():
                program, *arguments = shlex.split(line)
                if program == "cd":
                    os.chdir(*arguments)
                elif program == "fundusgraph":
                    assert main(arguments) == 0, line
                else:
                    subprocess.run([sys.executable, "-m", program, *arguments], check=True)
                yield line


def test_from_photographs_to_grades(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny = next(finished.output.glob("models/*-mvgfdr-split1-*"))
    for module in (command, recalibration, grader):
        monkeypatch.setattr(module, "ready_grader", lambda: tiny)
    for folder in ("photos", "clinic"):
        Path(folder).mkdir()
    Image.fromarray(drawn_eye(grade=3)).save("photos/17_left.jpg")
    page = (REPOSITORY / "docs/tutorial-grading.md").read_text()
    lines = [page.split("```csv\n")[1].splitlines()[0]]
    for patient in range(40):
        grade, camera = 3 * (patient % 2), "AB"[patient // 20]
        Image.fromarray(drawn_eye(100 + patient, grade=grade)).save(f"clinic/{patient}.png")
        lines.append(f"clinic/{patient}.png,{patient},left,{grade},{camera}")
    Path("labels.csv").write_text("\n".join(lines))

    assert len(list(follow("tutorial-grading.md"))) == 6
    assert [eye["id"] for eye in read_csv(Path("graded/grades.csv"))] == ["17_left"]
    assert "-calibrated" in Path("graded/grading.json").read_text()
    assert len(list(Path("outlined/masks").iterdir())) == 5
    scores = json.loads(Path("validated/metrics.json").read_text())
    assert (scores["patients"], len(scores["by"]["camera"])) == (40, 2)
    assert "Subgroups" in Path("validated/validation.html").read_text()


def test_from_an_idea_to_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "my-study")
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    steps = follow("tutorial-idea.md")
    assert [next(steps), next(steps)] == ["fundusgraph init my-study", "cd my-study"]
    # Fewer eyes, epochs and splits than the demo has.
    demo = Path("config/studies/demo.yaml")
    smaller = {key: TINY_STUDY[key] for key in ("splits", "datasets", "recipes")}
    demo.write_text(yaml.safe_dump(merge(read_yaml(demo), smaller), sort_keys=False))
    for line in steps:
        if line.endswith("--config study=mine.yaml"):
            latex = Path("results/mine/tables/mine.tex").read_text()
            log = "".join(path.read_text() for path in Path("results/mine/logs").rglob("*.log"))
            sweep = list(read_csv(Path("results/mine/sweeps/view_sum.phantom.csv")))
            tested = {path.name for path in Path("results/mine/predictions").iterdir()}
    sys.modules.pop("mine")

    assert len(Path("mine.yaml").read_text().splitlines()) <= 15
    assert all(text in latex for text in ("View sum", "MVGFDR", "Holm"))
    assert sorted(float(run["swept_learning_rate"]) for run in sweep) == sorted(
        [1e-3, 3e-3, 1e-2] * 2
    )
    assert [run["run"] in tested for run in sweep] == [run["chosen"] == "True" for run in sweep]
    # The baseline comes from the demo's folder.
    assert len(re.findall(r"viewsum.*: trained in", log)) == 6
    assert not re.findall(r"mvgfdr.*: trained in", log)
    assert "validation scores" in Path("results/mine/tables/mine.md").read_text()
