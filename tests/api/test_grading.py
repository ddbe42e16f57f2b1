import io
import shutil
import threading

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from PIL import Image

import fundusgraph
from fundusgraph.cli import main
from fundusgraph.core.errors import ConfigError, DataError, FormatError
from fundusgraph.core.formats import MODEL
from fundusgraph.training.hardware import Hardware
from tests.helpers import drawn_eye, write_dicom


def pixels(path):
    return np.array(Image.open(path))


def outcome(eye):
    return eye.status, eye.prediction, eye.referable, eye.quality


def assert_same(eyes, expected):
    assert list(map(outcome, eyes)) == list(map(outcome, expected))
    for eye, other in zip(eyes, expected, strict=True):
        assert eye.probabilities == pytest.approx(other.probabilities, abs=1e-5)


@pytest.fixture
def spoilt(photos):
    """The photographs, with a blurred view, a damaged one, and an eye that has only a blank."""
    sharp = pixels(photos / "1_left_1.png")
    Image.fromarray(cv2.GaussianBlur(sharp, (0, 0), 4)).save(photos / "1_left_1.png")
    (photos / "2_left_2.png").write_text("damaged")
    Image.new("RGB", (64, 64)).save(photos / "3_left_1.png")
    return photos


@pytest.mark.parametrize("kind", ["model", "graph_model"])
def test_python_gives_what_the_command_writes(kind, spoilt, tmp_path, request):
    folder, out = request.getfixturevalue(kind), tmp_path / "out"
    flags = ["--no-page", "--threads=1", "--device=cpu", "--sensitivity=0.7", f"--out={out}"]
    assert main(["grade", str(folder), str(spoilt), *flags]) == 0
    grader = fundusgraph.load(folder, device="cpu", sensitivity=0.7)
    grades = grader.grade(str(spoilt))
    for per, file in (("eye", "grades.csv"), ("patient", "patients.csv")):
        written = pd.read_csv(out / file, true_values=["yes"], false_values=["no"])
        ours = pd.read_csv(io.StringIO(grades.to_frame(per).to_csv(index=False)))
        pd.testing.assert_frame_equal(
            ours.drop(columns="cleared").round({"quality": 3}),
            written.drop(columns="synthetic_model"),
            atol=1e-6,
        )
    frame = grades.to_frame()
    assert frame.loc[["1_left", "2_left"], "status"].tolist() == ["review", "review"]
    assert frame.loc["1_left", "quality_fault"] != ""
    assert frame.loc["3_left", ["prediction", "referable", "p0"]].isna().all()
    assert not frame.loc[["1_left", "2_left", "3_left"], "cleared"].any()

    # cv2.imread makes None of the damaged file.
    eyes = [[cv2.imread(spoilt / name) for name in eye.case.images] for eye in grades]
    assert_same(grader.grade(eyes, channel_order="bgr"), grades)


def test_every_form_of_a_picture_gets_its_files_grade(grader, photos):
    path = photos / "1_left_1.png"
    rgb, sideways = pixels(path), Image.open(path).transpose(Image.Transpose.ROTATE_90)
    sideways.getexif()[0x0112] = 6
    forms = [
        path,
        Image.open(path),
        Image.open(io.BytesIO(path.read_bytes())),
        Image.open(path).convert("RGBA"),
        sideways,
        rgb,
        rgb / 255,
        torch.from_numpy(rgb).permute(2, 0, 1).div(255).requires_grad_(),
    ]
    before = rgb.copy()
    assert_same(grader.grade(forms), [grader.grade(path)[0]] * len(forms))
    assert (rgb == before).all()


def test_an_opened_jpeg_is_read_as_its_file_until_it_is_edited(grader, tmp_path):
    Image.fromarray(drawn_eye(3, 256)).save(path := tmp_path / "eye.jpg")
    edited, replaced = Image.open(path), Image.open(path)
    edited.paste("black", (0, 0, 256, 256))
    (fresh,), (blank,) = grader.grade(Image.open(path)), grader.grade(edited)
    assert (fresh.id, fresh.probabilities) == (str(path), grader.grade(path)[0].probabilities)
    assert blank.status == "ungradable"
    path.unlink()
    edited.save(path)
    assert grader.grade(replaced)[0].probabilities


def test_a_list_keeps_its_order_and_length_whatever_is_in_it(grader, photos):
    first, second = photos / "2_right_1.png", photos / "2_right_2.png"
    cut = Image.open(io.BytesIO(first.read_bytes()[:-900]))
    grey = pixels(first)[..., 1]
    grades = grader.grade(iter([second, "lost.jpg", None, cut, grey, first, second]))
    frame = grades.to_frame()
    assert frame.index.tolist() == list(range(7))
    assert (frame["status"] == "ungradable").tolist() == [0, 1, 1, 1, 1, 0, 0]
    assert frame["id"].is_unique
    causes = ["lost.jpg does not exist", "image[2] is None", "cannot be decoded", "not look like"]
    assert all(cause in note for cause, note in zip(causes, frame["note"][1:5], strict=True))
    graded = [grades[0], *grades[5:]]
    assert_same(graded, [grader.grade(path)[0] for path in (second, first, second)])
    assert grades.embeddings.isna().all(axis=1).tolist() == [0, 1, 1, 1, 1, 0, 0]
    assert "put them in a list" in grades.notes[0]


def test_batches_dicts_and_series_say_which_views_are_one_eye(grader, photos):
    expected = grader.grade(photos)
    eyes = np.array([[pixels(photos / name) for name in eye.case.images] for eye in expected])
    assert_same(grader.grade(eyes), expected)
    assert_same(grader.grade(eyes[0].transpose(0, 3, 1, 2)), grader.grade(list(eyes[0])))
    assert len(grader.grade(eyes[0])) == 2
    backwards = [photos / "1_left_2.png", Image.open(photos / "1_left_1.png")]
    backwards[1].load()
    assert_same(grader.grade([backwards]), expected[:1])
    named = grader.grade({"z": eyes[3], 7: eyes[0]})
    assert_same(named, [expected[3], expected[0]])
    assert (named.to_frame().index.tolist(), named[1].id) == (["z", 7], "7")
    series = pd.Series(sorted(photos.iterdir())[:2], index=[9, 4])
    assert grader.embed(series).index.tolist() == [9, 4]


def test_views_whose_tags_name_both_eyes_go_to_review(grader, tmp_path):
    files = [
        write_dicom(tmp_path / f"{side}.dcm", drawn_eye(), "RGB", ImageLaterality=side)
        for side in "LR"
    ]
    (eye,) = grader.grade([files])
    assert eye.status == "review"
    assert "tagged as a right one" in eye.notes[0]


def test_a_dataframe_is_grouped_like_its_file_and_lines_up_with_the_result(grader, photos):
    names = sorted(path.stem for path in photos.iterdir())
    frame = pd.DataFrame([name.split("_") for name in names], columns=["mrn", "eye", "view"])
    frame = frame.assign(image=names, grade=2.0).sample(frac=1, random_state=1)
    frame.to_csv(photos / "labels.csv", index=False)
    expected = grader.grade(photos / "labels.csv").to_frame()
    in_memory = frame.assign(
        image=[Image.open(photos / f"{name}.png").copy() for name in frame["image"]],
        outline=[np.zeros((8, 8))] * 8,
    )
    for grades in (
        grader.grade(frame, images=str(photos)),
        grader.grade(in_memory),
        grader.grade(in_memory.set_index("mrn")),
    ):
        rows = grades.to_frame()
        assert rows["id"].tolist() == (frame["mrn"] + "_" + frame["eye"]).tolist()
        assert rows["p0"].tolist() == pytest.approx(expected["p0"][rows["id"]].tolist(), abs=1e-5)
        assert rows["status"].tolist() == expected["status"][rows["id"]].tolist()
        assert grades.to_frame("eye")["label"].tolist() == [2] * 4
        assert grades.to_frame("patient")["eyes"].tolist() == [2, 2]
        assert grades.embeddings.index.equals(rows.index)
    assert grader.grade(in_memory).to_frame().index.equals(frame.index)
    parted = in_memory.assign(split=["test", "train"] * 4)
    assert grader.grade(parted, subset="test").to_frame().index.equals(frame.index[::2])


def test_a_dataframes_gaps_stay_and_no_namesake_fills_them(grader, photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    frame = pd.DataFrame({"path": ["1_left_1.png", None, "", "photos/1_left_1.png"]})
    assert [eye.status == "ungradable" for eye in grader.grade(frame)] == [1, 1, 1, 0]


def test_embeddings_are_those_that_the_study_stored(trained, model, grader):
    (phantoms,) = trained.output.glob("data/phantoms/*")
    stored = np.load(trained.output / "predictions" / model.name / "phantom/embeddings.npz")
    ours = grader.grade(phantoms / "labels.csv", subset="test").embeddings
    np.testing.assert_allclose(ours, stored["test"], atol=1e-3)


def test_input_that_would_need_a_guess_is_refused(grader, photos):
    rgb = pixels(path := photos / "1_left_1.png")
    for given, message in (
        ([rgb, rgb[..., ::-1]], r"image\[1\] is bluer.*channel_order='bgr'"),
        ([], "empty"),
        ([[]], "0 views"),
        ([[rgb] * 17], "17 views"),
        ([[[rgb]]], "type list"),
        ([{"macula": rgb}], "in their order"),
        (path.read_bytes(), "type bytes"),
        ([photos], "is a folder"),
        ("nowhere", "does not exist"),
        (pd.DataFrame({"fundus": [rgb]}), "no column 'image', but only: fundus"),
        (pd.DataFrame({"image": []}), "no rows"),
    ):
        with pytest.raises(DataError, match=message):
            grader.grade(given)
    for options in ({"channel_order": "BGR"}, {"separate": True}, {"images": photos}):
        with pytest.raises(ConfigError, match=next(iter(options))):
            grader.grade([path], **options)
    assert not grader.grade(rgb[..., ::-1], channel_order="rgb")[0].cleared
    assert not grader.grade(rgb, channel_order="bgr")[0].cleared


def test_a_pattern_averages_the_splits_and_code_needs_trust(model, photos, tmp_path):
    folders = sorted(model.parent.glob("*-mvgfdr-*"))
    each = [fundusgraph.load(folder).grade(photos) for folder in folders]
    both = fundusgraph.load(f"{model.parent}/*-mvgfdr-*").grade(photos)
    mean = np.mean([grades[0].probabilities for grades in each], axis=0)
    assert both[0].probabilities == pytest.approx(mean)
    np.testing.assert_allclose(both.embeddings, np.hstack([one.embeddings for one in each]))

    record = MODEL.read(copy := shutil.copytree(model, tmp_path / "copy"))
    record["settings"]["model"]["target"] = f"{__name__}:MVGFDR"
    MODEL.write(copy, record)
    for load in (fundusgraph.load, fundusgraph.load_network):
        with pytest.raises(FormatError, match="If you trust that code"):
            load(copy)
        with pytest.raises(ConfigError, match="no subclass"):
            load(copy, trust=__name__)
    with pytest.raises(ConfigError, match="device"):
        fundusgraph.load(model, device="gpu")


def test_a_notebook_shows_the_most_urgent_eyes_and_names_stay_text(grader, photos):
    name, rgb = '"><script>alert(1)</script>\udcff', pixels(photos / "1_left_1.png")
    grades = grader.grade({**dict.fromkeys(range(11), rgb), name: "<b>lost</b>.png"})
    page = BeautifulSoup(grades._repr_html_().encode(), "html.parser")
    rows = page.select("tbody tr")
    urgent = sorted(grades, key=lambda eye: eye.urgency, reverse=True)[:10]
    assert [row.select("td")[1].text for row in rows] == [eye.id for eye in urgent]
    assert "Eyes: 12." in page.text
    assert "Eyes: 12." in repr(grades)
    assert "SYNTHETIC" in page.select_one(".warning").text

    page = BeautifulSoup(grader.grade({name: [rgb, "<b>lost</b>"]})._repr_html_(), "html.parser")
    assert not page.select("script, td b")
    assert "<b>lost</b> does not exist" in page.text
    assert name[:-1] in page.img["alt"]


def test_a_clinics_own_headers_and_windows_paths_give_the_same_embeddings(grader, photos):
    file = photos / "1_left_1.png"
    table = pd.DataFrame({"Foto": [str(file).replace("/", "\\")]})
    expected = grader.embed([file]).to_numpy()
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(grader.embed(table, columns={"image": "Foto"}), expected)
    np.testing.assert_array_equal(grader.embed(table["Foto"]), expected)


def test_on_mps_the_segmenters_run_in_the_graders_own_thread(graph_model, photos, monkeypatch):
    loaded = fundusgraph.load(graph_model, device="cpu")
    inner, threads = loaded._grader, []
    find = inner.reader.predictor.find

    def recorded(fundus):
        threads.append(threading.current_thread())
        return find(fundus)

    monkeypatch.setattr(inner.reader.predictor, "find", recorded)
    usual = loaded.grade(photos / "1_left_1.png")[0]
    # The networks stay on the CPU, and only the grader believes otherwise.
    inner.hardware = Hardware(torch.device("mps"), torch.float32)
    assert loaded.grade(photos / "1_left_1.png")[0].probabilities == usual.probabilities
    assert [thread is threading.current_thread() for thread in threads] == [False, True]
