from dataclasses import replace

from fundusgraph.reporting.curves import training_charts
from tests.helpers import Project
from tests.reporting.invented import invent


def charts(folder, history, kept):
    project = Project(folder).write_study(splits=1, tables={"main": {"rows": ["mvgfdr"]}})
    (result,), _ = invent(project.study(), {}, eyes=20)
    result.first.predictions.record["model"]["epoch"] = kept
    run = replace(result.first, predictions=replace(result.first.predictions, history=history))
    return training_charts(replace(result, splits={1: run}))


def test_a_curve_fills_its_chart_and_skips_undefined_epochs(tmp_path):
    scores = [(5, 0.2), (2, None), (1, 0.6)]
    history = [{"loss": loss, "validation_qwk": qwk} for loss, qwk in scores]
    loss, validation = charts(tmp_path, history, kept=3)
    assert (loss.low, loss.high, loss.curves[0].points) == (1, 5, [(0, 0), (100, 75), (200, 100)])
    assert validation.curves[0].points == [(0, 100), (200, 0)]
    assert validation.curves[0].dot == (200, 0)


def test_a_long_history_is_thinned_and_keeps_the_chosen_epoch(tmp_path):
    history = [{"validation_qwk": float(epoch == 2)} for epoch in range(1, 202)]
    ((curve,),) = (chart.curves for chart in charts(tmp_path, history, kept=2))
    assert len(curve.points) == 51
    assert curve.dot == curve.points[1] == (1, 0)
