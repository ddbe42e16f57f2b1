"""A table with two grades, from the check to the grading of new eyes."""

from fundusgraph.cli import main
from fundusgraph.grading import grade
from tests.helpers import Project
from tests.miniatures import put, put_text


def test_a_study_of_two_grades_stops_until_they_are_named_and_then_works(tmp_path, capsys):
    put(tmp_path, *(f"{n}.png" for n in range(24)))
    rows = (f"{n}.png,p{n},{n % 2}" for n in range(24))
    table = put_text(tmp_path / "labels.csv", "image,patient,DR", *rows)

    def study(**settings):
        return Project(tmp_path).write_study(
            splits=1,
            datasets={"own": {"labels": "labels.csv", **settings}},
            tables={"main": {"dataset": "own", "rows": ["single_view"]}},
            figures={"map": None},
        )

    assert study().run("manifest") == [1]
    assert "grades: [No DR, DR]" in capsys.readouterr().err
    project = study(grades=["No DR", "DR"])
    assert not any(project.run("manifest", "split", "cache", "train", "predict"))
    assert [main([stage, *project.options]) for stage in ("table", "report")] == [0, 0]
    (model,) = project.output.glob("models/*")
    results = grade(model, table, tmp_path / "out", page=False, device="cpu", threads=1)
    assert [result.case.label for result in results] == [0, 1] * 12
    assert [result.p_referable for result in results] == [
        result.probabilities[1] for result in results
    ]
    assert (tmp_path / "out/metrics.json").exists()
