import pytest

from fundusgraph.core.errors import DataError
from fundusgraph.data.ready_masks import match_masks


def match(folder, files, images):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return {
        image: {structure: path.relative_to(folder).as_posix() for structure, path in masks.items()}
        for image, masks in match_masks(folder, images).items()
    }


@pytest.mark.parametrize(
    ("file", "structure"),
    [
        ("Eye.1_MA.png", "microaneurysms"),
        ("deep/er/eye.1-ex.TIF", "hard_exudates"),
        ("Eye.1.jpg_HE.png", "haemorrhages"),
        ("Eye.1_hard_exudates_mask.png", "hard_exudates"),
        ("SE/Eye.1.bmp", "soft_exudates"),
        ("3. Hard Exudates/Eye.1_EX.tif", "hard_exudates"),
        ("Hemohedge_Masks/Eye.1.png", "haemorrhages"),
    ],
)
def test_a_mask_is_known_by_its_ending_or_its_folder(tmp_path, file, structure):
    assert match(tmp_path, [file, "notes.txt"], ["a/Eye.1.JPG"]) == {
        "a/Eye.1.JPG": {structure: file}
    }


def test_a_photograph_does_not_borrow_a_mask_from_its_namesake(tmp_path):
    files = ["train/MA/1.png", "test/MA/1.png", "test/SE/1.png"]
    matched = match(tmp_path, files, ["images/train/1.jpg", "images/test/1.jpg"])
    assert [sorted(masks.values()) for masks in matched.values()] == [files[:1], files[1:]]


@pytest.mark.parametrize(
    ("files", "images", "message"),
    [
        (["1_MA.png"], ["1.jpg", "2.jpg"], r"no mask for 1 photographs.*2_MA\.png"),
        (["1_MA.png"], ["train/1.jpg", "test/1.jpg"], "fits both train/1.jpg and test/1.jpg"),
        (["p1/1_MA.png", "p1/2_MA.png"], ["p2/1.jpg", "p1/2.jpg"], "no mask for 1 photographs"),
        (["1_OD.png"], ["1.jpg"], "masks of the disc only"),
        (["a/1_MA.png", "b/1_MA.png"], ["1.jpg"], "1.jpg fits both"),
        (["1_MA.png", "MA/1.tif"], ["1.jpg"], "masks of the same thing"),
    ],
)
def test_nothing_is_guessed(tmp_path, files, images, message):
    with pytest.raises(DataError, match=message):
        match(tmp_path, files, images)


@pytest.mark.parametrize(
    ("image", "lesions", "disc"),
    [
        ("7_OD.jpg", "MA/7_OD.png", "OD/7_OD.png"),
        ("7_OD.jpg", "7_OD_MA.png", "7_OD_OD.png"),
        ("7_1.jpg", "7_1_MA.png", "7_1_disc.png"),
    ],
)
def test_od_may_also_be_the_right_eye(tmp_path, image, lesions, disc):
    matched = match(tmp_path, [lesions, disc], [image])
    assert matched == {image: {"microaneurysms": lesions, "disc": disc}}


def test_pictures_that_are_not_used_are_named(tmp_path, capsys):
    match(tmp_path, ["MA/1.png", "Bleeds/1.png"], ["1.jpg"])
    said = capsys.readouterr().err
    assert "1 MA, 0 HE" in said
    assert "Bleeds/1.png" in said
