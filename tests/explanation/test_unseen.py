import numpy as np

from fundusgraph.metrics.analyses import load_analysis


def test_unseen_photographs_are_those_with_masks_outside_training_and_validation(segmented):
    """Every phantom has masks, so they are just the test set."""
    figure = {"kind": "faithfulness", "dataset": "lesion_phantom", "rows": ["paragraph"]}
    # With ready masks, both analyses have the true disc as well as the true lesions.
    (masks,) = segmented.output.glob("data/phantoms/*/structures")
    segmented.write_lesion_study(
        datasets={"lesion_phantom": {"masks": str(masks)}},
        figures={
            "unseen": {**figure, "lesions": "unseen"},
            "degradation": None,
            "attribution": None,
        },
    )
    assert not any(segmented.run("manifest", "findings", "train", "predict", "explain"))
    study = segmented.study()
    annotated, unseen = (
        load_analysis(study.layout.analysis(study.figures[name].analyses[0]))
        for name in ("faithfulness", "unseen")
    )
    assert len(unseen["ranked"]) > 0
    np.testing.assert_allclose(unseen["ranked"], annotated["ranked"], atol=1e-5, strict=True)
