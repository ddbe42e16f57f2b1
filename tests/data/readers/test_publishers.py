"""Each reader, on a miniature of its publisher's layout."""

import shutil

import pytest

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.data.datasets.aptos import read_aptos
from fundusgraph.data.datasets.ddr import read_ddr
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.masks import read_mask
from fundusgraph.data.readers import dataset_formats, recognise
from tests import miniatures
from tests.miniatures import put_text

NAMES = ["aptos", "chexpert", "ddr", "drtid", "fgadr", "idrid", "messidor2", "mfiddr"]


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, *layout, **options):
        if not any(tmp_path.iterdir()):
            getattr(miniatures, f"write_{name}")(tmp_path, *layout)
        return dataset_formats()[name].read(tmp_path, **options)

    return write_and_read


def eyes(manifest):
    return [(s.patient, s.subset, s.grade) for s in manifest.samples]


def names(sample):
    return [image and image.rpartition("/")[2] for image in sample.images]


def areas(manifest, annotation):
    return [file and read_mask(manifest.root / file).sum() for file in annotation.masks.values()]


@pytest.mark.parametrize("name", NAMES)
def test_it_is_recognised_under_wrappers_and_litter_and_every_file_is_found(tmp_path, check, name):
    folder = tmp_path / "my data (1)/unzipped & kept"
    getattr(miniatures, f"write_{name}")(folder)
    shutil.copytree(folder, folder.parent / "__MACOSX")
    for file in list(folder.rglob("*.*")):
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\x16\7")
    assert recognise(tmp_path) == [name]
    report = check(tmp_path)
    assert (report.status, report.usable_samples) == (0, report.samples)
    assert not {"missing_image", "unusable_annotation", "unlisted_image"} & report.messages.keys()


@pytest.mark.parametrize("name", NAMES)
def test_extensions_match_in_any_case(read, tmp_path, name):
    before = read(name).images
    for image in before:
        (tmp_path / image).rename((tmp_path / image).with_suffix(image[-4:].swapcase()))
    assert read(name).images == [image[:-4] + image[-4:].swapcase() for image in before]


def test_mfiddr_takes_views_from_the_columns_and_patients_from_both_fields(read):
    manifest = read("mfiddr")
    assert eyes(manifest) == [
        *[("7_00112233", "train", 0), ("7_00112233", "train", 2)],
        *[("9_00000001", "train", 4), ("7_99887766", "test", 1)],
    ]
    assert [names(s)[0][-11:] for s in manifest.samples[1:3]] == ["left_05.jpg", "left_01.jpg"]


def test_mfiddrs_public_sample_has_other_folder_names(read, tmp_path):
    read("mfiddr")
    (tmp_path / "MFIDDR/train").rename(tmp_path / "MFIDDR/train-examples")
    assert len(read("mfiddr").with_checksums().checksums) == 16


@pytest.mark.parametrize("tables", ["Ground Truths/DR_grade", "Groundtruths/1. DR_grade"])
def test_drtid_has_the_macula_first(read, tables):
    manifest = read("drtid", tables)
    assert eyes(manifest) == [("0012", "train", 0), ("0345", "test", 3)]
    assert names(manifest.samples[0]) == ["0012_1.jpg", "0012_2.jpg"]


@pytest.mark.parametrize("mirror", [False, True])
def test_ddr_leaves_out_grade_5_and_finds_every_subsets_masks(read, mirror):
    manifest = read("ddr", mirror)
    assert [eye[1:] for eye in eyes(manifest)] == [("train", 2), ("valid", 0), ("test", 4)]
    (problem,) = manifest.problems
    assert "20170101120000123.jpg is ungradable" in problem.message
    found = {a.subset: areas(manifest, a) for a in manifest.segmentations()}
    assert found == {"train": [1, 2, 3, 4], "valid": [1, 2, 3, 4], "test": [0, 0, 0, 0]}


def test_ddr_without_masks_grades_and_names_the_folder_to_steps_that_need_them(
    read, tmp_path, check
):
    read("ddr")
    shutil.rmtree(tmp_path / "DDR-dataset/lesion_segmentation")
    assert (check(tmp_path).status, check(tmp_path).usable_samples) == (0, 3)
    read("ddr").save(tmp_path / "manifest")
    with pytest.raises(DataError, match="DDR-dataset/lesion_segmentation is missing"):
        Manifest.load(tmp_path / "manifest").segmentations()


def test_four_black_masks_are_a_healthy_eye_and_a_lost_mask_is_not(tmp_path, check):
    miniatures.write_ddr(tmp_path)
    report = check(tmp_path)
    assert report.annotations == 3
    assert not {"blank_image", "unusable_annotation"} & report.messages.keys()
    next(tmp_path.rglob("test/label/HE/*.tif")).unlink()
    report = check(tmp_path)
    assert (report.status, report.annotations) == (0, 2)
    assert "HE/007-9011-200.tif is missing" in report.messages["unusable_annotation"][0]


def test_copies_of_ddr_and_aptos_without_the_official_split_are_refused(tmp_path):
    (tmp_path / "DR_grading/DR_grading").mkdir(parents=True)
    put_text(tmp_path / "DR_grading.csv", "id_code,diagnosis")
    put_text(tmp_path / "train_1.csv", "id_code,diagnosis")
    with pytest.raises(DataError, match="cannot give the official test set"):
        read_ddr(tmp_path)
    with pytest.raises(DataError, match="unofficial split"):
        read_aptos(tmp_path)


def test_messidor2_pairs_eyes_and_matches_extensions_in_any_case(read):
    manifest = read("messidor2").with_checksums()
    assert eyes(manifest) == [("20060101_12345_0100_pp", "all", 2), *[("im000001", "all", 1)] * 2]
    assert manifest.samples[1].images == ("IMAGES/IM000001.JPG",)
    assert [(p.kind, p.images) for p in manifest.problems] == [
        ("ungradable", ("IMAGES/20060101_12399_0100_PP.png",))
    ]


def test_messidor2_reads_the_renamed_columns_of_a_reupload(read, tmp_path):
    read("messidor2")
    put_text(tmp_path / "messidor_data.csv", "id_code,diagnosis", "IM000002.jpg,3")
    assert eyes(read("messidor2")) == [("im000001", "all", 3)]


@pytest.mark.parametrize("name", ["messidor_data.csv", "messidor-2.csv"])
def test_messidor2_stops_and_names_the_table_to_get(tmp_path, check, name):
    miniatures.write_messidor2(tmp_path)
    (tmp_path / name).unlink()
    report = check(tmp_path)
    assert report.status == 1
    assert name in report.stderr
    assert "https://" in report.stderr


def test_aptos_keeps_ids_as_text_and_can_keep_a_users_selection(read, tmp_path):
    manifest = read("aptos")
    assert [s.id for s in manifest.samples] == ["0a1b2c3d4e5f", "123456e78901", "001234567890"]
    ids = put_text(tmp_path / "ids.txt", "id_code", "001234567890.png", "0A1B2C3D4E5F,2")
    chosen = read("aptos", ids_file=ids)
    assert [s.grade for s in chosen.samples] == [2, 4]
    assert chosen.problems[-1].message == "123456e78901 is not in ids.txt."
    with pytest.raises(DataError, match=r"(?s)lacks.*\n  1234567890"):
        read("aptos", ids_file=put_text(ids, "1234567890"))


def test_a_users_own_pictures_never_stand_in_for_the_publishers(read, tmp_path):
    before = read("aptos").images
    miniatures.put(tmp_path / "train_images", "vessels/0a1b2c3d4e5f.png", "123456e78901.jpg")
    (tmp_path / before[0]).unlink()
    assert read("aptos").images == before


def test_a_lone_wrapper_around_the_photographs_is_entered(read, tmp_path):
    read("aptos")
    (tmp_path / "train_images").rename(tmp_path / "moved")
    shutil.move(tmp_path / "moved", tmp_path / "train_images/train_images")
    assert read("aptos").with_checksums().images[0] == "train_images/train_images/0a1b2c3d4e5f.png"


def test_idrid_without_a_table_of_landmarks_still_grades(read, tmp_path):
    read("idrid")
    next(tmp_path.rglob("IDRiD_Fovea_Center_Testing*")).unlink()
    manifest = read("idrid")
    assert (len(manifest.samples), len(manifest.annotations)) == (2, 3)
    assert "IDRiD_Fovea_Center_Testing" in manifest.problems[0].message


def test_fgadr_can_test_on_what_trains_a_segmenter_and_an_archive_is_pointed_out(tmp_path, check):
    miniatures.write_fgadr(tmp_path)
    assert check(tmp_path).messages["segmenter_leak"][0].startswith("2 photographs")
    next(tmp_path.rglob("Original_Images/0000_1.png")).unlink()
    (tmp_path / "rest.zip").touch()
    assert "rest.zip" in check(tmp_path).messages["packed_archive"][0]


def test_idrid_reads_all_three_parts_and_is_stored_whole(read, tmp_path):
    manifest = read("idrid")
    assert eyes(manifest) == [("train/IDRiD_001", "train", 3), ("test/IDRiD_001", "test", 1)]
    assert [areas(manifest, a) for a in manifest.segmentations()] == [[9, 9, 9, None, 9]] * 2
    located = [a for a in manifest.annotations if a.points]
    assert located[1].points == {"disc": (70, 1), "fovea": (40, 1)}
    assert located[1].image == "C. Localization/1. Original Images/b. Testing Set/IDRiD_001.jpg"
    manifest.save(tmp_path / "manifest")
    assert Manifest.load(tmp_path / "manifest") == manifest


def test_idrid_makes_do_with_the_parts_that_are_there(read, tmp_path):
    read("idrid")
    shutil.rmtree(tmp_path / "C. Localization/1. Original Images")
    shutil.rmtree(tmp_path / "A. Segmentation")
    manifest = read("idrid")
    assert [a.image for a in manifest.annotations] == manifest.images
    with pytest.raises(DataError, match=r"lacks the folder 'A\. Segmentation'"):
        manifest.segmentations()


def test_a_lost_folder_of_masks_is_not_taken_for_healthy_eyes(read, tmp_path):
    read("idrid")
    shutil.rmtree(next(tmp_path.rglob("a. Training Set/2. Haemorrhages")))
    manifest = read("idrid")
    assert [a.subset for a in manifest.segmentations()] == ["test"]
    assert "2. Haemorrhages is missing" in manifest.problems[0].message


def test_fgadr_has_no_header_and_a_missing_mask_is_empty(read):
    manifest = read("fgadr")
    assert eyes(manifest) == [("0000_1", "all", 2), ("0001_3", "all", 4)]
    assert [areas(manifest, a) for a in manifest.annotations] == [
        [1, 2, 3, 4, None],
        [*[None] * 4, 7],
    ]
    assert "Hemohedge" in manifest.annotations[0].masks["haemorrhages"]


@pytest.mark.parametrize(
    "layout", ["CheXpert-v1.0-small/{subset}", "{subset}", "release/batch 2 ({subset} 1)"]
)
def test_chexpert_pairs_the_last_frontal_and_lateral_of_a_study(read, layout):
    manifest = read("chexpert", layout).with_checksums()
    assert eyes(manifest) == [
        *[("patient00001", "train", 1), ("patient00002", "train", 0)],
        ("patient64541", "valid", 0),
    ]
    assert names(manifest.samples[1]) == ["view2_frontal.jpg", "view3_lateral.jpg"]
    assert [problem.kind for problem in manifest.problems] == ["unpaired", "extra_photograph"]


@pytest.mark.parametrize(
    ("options", "grades"),
    [
        ({}, [0, 1]),
        ({"uncertain": "negative"}, [0, 0, 1]),
        ({"uncertain": "positive"}, [0, 1, 1]),
        ({"pairing": "any"}, [0, 1, 1]),
    ],
)
def test_chexperts_target_and_policies_are_settings(read, options, grades):
    assert [s.grade for s in read("chexpert", target="Edema", **options).samples] == grades
    with pytest.raises(ConfigError, match="Did you mean 'edema'"):
        read("chexpert", target="Oedema")
