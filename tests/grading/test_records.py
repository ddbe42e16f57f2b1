"""A model's records are checked before anything is built from them."""

import json
import shutil

import pytest

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import SPLIT
from fundusgraph.grading.trained import open_models

GONE = object()
ELSEWHERE = {"repository": "someone/weights", "sha256": "0", "prefix": ""}


def changed(model, folder, name, place, value):
    shutil.copytree(model, folder)
    holder = record = json.loads((folder / name).read_text())
    *parents, key = place.split(".")
    for parent in parents:
        holder = holder[parent]
    holder[key] = value
    if value is GONE:
        del holder[key]
    (folder / name).write_text(json.dumps(record).replace('"1e999"', "1e999"))
    return folder


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("card.json", "calibration.temperature", 0, "calibration.temperature: 0 is less"),
        ("card.json", "calibration.temperature", -1.5, "calibration.temperature"),
        ("card.json", "calibration.temperature", "1", "calibration.temperature"),
        ("card.json", "calibration.temperature", "1e999", "not a finite number"),
        ("card.json", "calibration.referable", [float("nan")], "not a finite number"),
        ("card.json", "calibration.referable", [7], "calibration.referable.0"),
        ("card.json", "calibration.referable", [0.9, 0.1], "not in rising order"),
        ("card.json", "calibration.cuts", [1, 2], "need 4 of them"),
        ("card.json", "calibration.temperature", GONE, "'temperature' is a required"),
        ("card.json", "data.views", GONE, "'views' is a required"),
        ("model.json", "synthetic", GONE, "'synthetic' is a required"),
        ("model.json", "grades", "abc", "grades"),
        ("model.json", "settings.model.target", "nothing", "not of the form module:Class"),
        ("model.json", "settings.recipe.preparation", GONE, "'preparation' is a required"),
        ("model.json", "settings.recipe.batch_size", 0, "batch_size"),
        ("model.json", "published_backbone", ELSEWHERE, "'someone/weights', which is not allowed"),
    ],
)
def test_a_faulty_record_is_refused_by_name(model, tmp_path, name, place, value, message):
    folder = changed(model, tmp_path / "sent", name, place, value)
    with pytest.raises(FormatError, match=message) as refusal:
        open_models([folder])
    assert str(folder / name) in str(refusal.value)


def test_a_card_may_lack_patients(model, tmp_path):
    (opened,) = open_models([changed(model, tmp_path / "sent", "card.json", "data.patients", None)])
    assert opened.card["data"]["patients"] is None


def test_any_record_names_a_key_that_it_lacks(tmp_path):
    SPLIT.write(tmp_path, {"inner": {}})
    with pytest.raises(FormatError, match=r"split\.json lacks the key 'seed'"):
        SPLIT.read(tmp_path)["inner"]["seed"]
