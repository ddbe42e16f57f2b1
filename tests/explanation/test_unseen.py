import numpy as np

from fundusgraph.metrics.analyses import load_analysis


def test_unseen_photographs_are_those_with_masks_outside_training_and_validation(segmented):
    """Every phantom has masks, so they are just the test set."""
    figure = {"kind": "faithfulness", "dataset": "lesion_phantom", "rows": ["paragraph"]}
    segmented.write_lesion_study(figures={"unseen": {**figure, "lesions": "unseen"}})
    assert segmented.run("explain") == [0]
    study = segmented.study()
    annotated, unseen = (
        load_analysis(study.layout.analysis(study.figures[name].analyses[0]))
        for name in ("faithfulness", "unseen")
    )
    assert unseen["ranked"].shape == annotated["ranked"].shape
    # The true disc takes the segmenter's place, so the grades are near, and not equal.
    assert 0 < np.abs(unseen["ranked"] - annotated["ranked"]).max() < 0.5
