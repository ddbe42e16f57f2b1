import json
import re
from html import escape

import numpy as np
import pytest

from fundusgraph.cli import main
from fundusgraph.core.csvfile import read_csv
from fundusgraph.reporting.figures import draw_tsne
from fundusgraph.reporting.results import load_row


def report(project, *options):
    assert main(["figure", *project.options, *options]) == 0
    assert main(["report", *project.options, *options]) == 0
    return (project.output / "report.html").read_text()


def test_the_report_is_self_contained_and_shows_users_text_as_text(finished):
    label = "<script>$\\frac$ & co</script>"
    page = report(finished.write_study(title=label, models={"mvgfdr": {"label": label}}))
    assert "<script" not in page
    assert f"<h1>{escape(label)}</h1>" in page
    assert "SYNTHETIC" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert page.count("data:image/png") == 1
    assert page.count("<svg") == 8  # Each row has its loss and score, and MVGFDR four of its own.


def test_the_report_sums_each_rows_confusion_over_the_splits(finished):
    study = finished.study(rows="mvgfdr")
    expected = np.zeros((5, 5), int)
    for run in study.runs.values():
        for eye in read_csv(study.layout.predictions(run) / "test.csv"):
            expected[int(eye["label"]), np.argmax([float(eye[f"p{g}"]) for g in range(5)])] += 1
    cells = re.findall(r'%\)">(\d+)</td>', report(finished, "--rows=mvgfdr"))
    assert list(map(int, cells)) == expected.ravel().tolist()


def test_metrics_csv_agrees_with_the_metrics_command(finished, capsys):
    report(finished)
    rows = list(read_csv(finished.output / "metrics.csv"))
    assert list(rows[0]) == ["dataset", "test_dataset", "model", "split", "metric", "value"]
    listed = {r["metric"]: r["value"] for r in rows if (r["model"], r["split"]) == ("mvgfdr", "2")}
    run = list(read_csv(finished.output / "runs.csv"))[-1]["run"]
    main(["metrics", str(finished.output / f"predictions/{run}/phantom/test.csv"), "--json"])
    direct = json.loads(capsys.readouterr().out)
    for key in ("accuracy", "qwk", "auc_macro"):
        assert float(listed[key]) == pytest.approx(direct[key])
    assert [listed[f"precision_{g}"] == "" for g in range(5)] == [
        p is None for p in direct["precision"]
    ]


def test_the_tsne_has_a_point_for_each_eye_in_its_grades_colour(finished):
    study = finished.study()
    spec = study.figures["map"]
    result = load_row(study.layout, spec.rows[0])
    figure = draw_tsne(spec, [result])
    counts = np.bincount(result.first.predictions.test.labels, minlength=5)
    assert [len(points.get_offsets()) for points in figure.axes[0].collections] == list(counts)
    assert "SYNTHETIC" in figure.get_supxlabel()


def test_a_figure_whose_row_is_left_out_says_so(finished):
    study = finished.study(rows="single_view")
    spec = study.figures["map"]
    figure = draw_tsne(spec, [load_row(study.layout, spec.rows[0])])
    assert figure.axes[0].texts[0].get_text().startswith("Not run")
