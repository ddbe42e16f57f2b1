import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

import fundusgraph
from fundusgraph.cli import main
from fundusgraph.core.errors import DataError
from fundusgraph.data.masks import CODES, read_mask
from tests.helpers import drawn_eye


def test_python_gives_what_the_command_writes(lesion_study, graph_model, tmp_path):
    (source := tmp_path / "in").mkdir()
    wide = np.pad(drawn_eye(3, 128), [(3, 9), (40, 10), (0, 0)])
    Image.fromarray(wide).save(source / "<i>.png")
    (source / "broken.jpg").write_text("no picture")
    settings = (f"--{name}={lesion_study.settings[name]}" for name in ("study", "results"))
    assert main(["segment", str(source), f"--out={tmp_path}", *settings, "--threads=1"]) == 1

    grader = fundusgraph.load(graph_model)
    found = grader.segment(str(source))
    counts, lesions = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("photographs", "lesions"))
    assert len(lesions) > 0
    pd.testing.assert_frame_equal(found.lesions, lesions)
    ours = found.to_frame().drop(columns="note").reset_index(drop=True)
    pd.testing.assert_frame_equal(ours, counts.astype(ours.dtypes))

    in_frame = grader.segment(pd.DataFrame({"image": [None, wide / 255]}, index=[5, 2]))
    assert in_frame.to_frame()["status"].to_dict() == {5: "unusable", 2: "ok"}
    for photograph in (found[0], in_frame[1]):
        assert list(photograph.masks) == list(CODES)
        for name, mask in photograph.masks.items():
            assert mask.shape == wide.shape[:2]
            assert (mask == read_mask(str(tmp_path / f"masks/<i>_{CODES[name]}.png"))).all()

    for part in ("masks", "lesions", "overlay"):
        with pytest.raises(DataError, match="is not a JPEG"):
            getattr(found[1], part)
    page = BeautifulSoup(found._repr_html_(), "html.parser")
    assert [name.text for name in page.select("figcaption b")] == ["<i>.png", "broken.jpg"]
    assert (len(page.select("img")), page.i) == (1, None)
    assert "Unusable: 1." in repr(found)
