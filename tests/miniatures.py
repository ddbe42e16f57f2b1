"""Miniatures of the publishers' layouts, with the quirks that the readers must handle.

A new dataset needs none: tests/data/test_stand_ins.py runs its reader on its mock layout.
"""

import zlib

import numpy as np
from PIL import Image

from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import photograph

SIZE = 96


def retina(name, size=SIZE):
    """Draw an eye that is always the same for one name, and different for any other."""
    rng = np.random.default_rng(zlib.crc32(str(name).encode()))
    return Image.fromarray(photograph(grow_eye(rng, 0, 1, left=True), 0, size, rng).pixels)


def put(folder, *names):
    """Save a drawn eye under each name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        retina(name).save(folder / name)


def put_mask(path, pixels=0):
    """Save a mask whose first `pixels` pixels are set."""
    path.parent.mkdir(parents=True, exist_ok=True)
    values = 255 * (np.arange(SIZE * SIZE) < pixels).reshape(SIZE, SIZE).astype(np.uint8)
    Image.fromarray(values).save(path)


def put_text(path, *lines, end="\n"):
    """Write lines to a file, creating its folder, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(line + end for line in lines).encode())
    return path


def write_mfiddr(folder):
    eyes = {
        "train": [("7_00112233_right", 0, 1), ("7_00112233_left", 2, 5), ("9_00000001_left", 4, 1)],
        "test": [("7_99887766_right", 1, 1)],
    }
    for subset, rows in eyes.items():
        lines = ["id,level,age,id1,id2,id3,id4"]
        for eye, grade, first in rows:
            views = [f"{eye}_{number:02}" for number in range(first, first + 4)]
            put(folder / "MFIDDR" / subset, *(f"{view}.jpg" for view in views))
            lines.append(f"{eye},{grade},58,{','.join(views)}")
        put_text(folder / f"MFIDDR/{subset}_fourpic_label.csv", *lines)


def write_drtid(folder, tables="Ground Truths/DR_grade"):
    header = "ID,Grade,Macula,Optic disc,LR"
    put_text(folder / tables / "a. DR_grade_Training.csv", header, "12,0,0012_1,0012_2,R")
    put_text(folder / tables / "b. DR_grade_Testing.csv", header, "345,3,0345_1,0345_2,L")
    put(folder / "Original Images", "0012_1.jpg", "0012_2.jpg", "0345_1.jpg", "0345_2.jpg")


def write_ddr(folder, mirror=False):
    grading, masked = folder / "DDR-dataset/DR_grading", folder / "DDR-dataset/lesion_segmentation"
    lists = {
        "train": {"007-9001-200.jpg": 2, "20170101120000123.jpg": 5},
        "valid": {"007-9002-200.jpg": 0},
        "test": {"007-9003-200.jpg": 4},
    }
    for subset, grades in lists.items():
        put_text(grading / f"{subset}.txt", *(f"{name} {n}" for name, n in grades.items()))
        put(grading / subset, *grades)
    places = {
        "train": ("images/train", "annotations/train")
        if mirror
        else ("train/image", "train/label"),
        "valid": ("images/val", "annotations/val")
        if mirror
        else ("valid/image", "valid/segmentation label"),
        "test": ("images/test", "annotations/tet") if mirror else ("test/image", "test/label"),
    }
    # As in the real one, a photograph for training a segmenter is in the grading test set.
    names = {"train": "007-9003-200", "valid": "007-9010-200", "test": "007-9011-200"}
    for subset, (images, labels) in places.items():
        put(masked / images, f"{names[subset]}.jpg")
        for pixels, code in enumerate(("MA", "HE", "EX", "SE"), 1):
            put_mask(masked / labels / code / f"{names[subset]}.tif", pixels * (subset != "test"))


def write_messidor2(folder, patients=2):
    grades = ["image_id,adjudicated_dr_grade,adjudicated_dme,adjudicated_gradable"]
    grades += ["20060101_12345_0100_PP.png,2,0,1", "20060101_12399_0100_PP.png,,,0"]
    pairs = ["left;right ", "20060101_12345_0100_PP.png;20060101_12399_0100_PP.png"]
    put(folder / "IMAGES", *pairs[1].split(";"))
    for patient in range(1, patients):
        stems = [f"IM{2 * patient - 1:06}", f"IM{2 * patient:06}"]
        put(folder / "IMAGES", *(f"{stem}.JPG" for stem in stems))
        grades += [f"{stem}.jpg,{patient % 2},0,1" for stem in stems]
        pairs.append(";".join(f"{stem}.JPG" for stem in stems))
    put_text(folder / "messidor_data.csv", *grades)
    put_text(folder / "messidor-2.csv", *pairs)


def write_aptos(folder):
    grades = {"0a1b2c3d4e5f": 2, "123456e78901": 0, "001234567890": 4}
    put_text(folder / "train.csv", "id_code,diagnosis", *(f"{k},{n}" for k, n in grades.items()))
    put_text(folder / "test.csv", "id_code", "ffffffffffff")
    put(folder, *(f"train_images/{name}.png" for name in grades), "test_images/ffffffffffff.png")


def write_idrid(folder):
    a, b, c = (folder / n for n in ("A. Segmentation", "B. Disease Grading", "C. Localization"))
    for letter, word, number, grade in (("a", "Training", "01", 3), ("b", "Testing", "55", 1)):
        subfolder = f"{letter}. {word} Set"
        put(a, f"1. Original Images/{subfolder}/IDRiD_{number}.jpg")
        truth = a / "2. All Segmentation Groundtruths" / subfolder
        (truth / "4. Soft Exudates").mkdir(parents=True)
        kinds = {"1. Microaneurysms": "MA", "2. Haemorrhages": "HE", "3. Hard Exudates": "EX"}
        for name, code in {**kinds, "5. Optic Disc": "OD"}.items():
            put_mask(truth / name / f"IDRiD_{number}_{code}.tif", 9)
        for part in (b, c):
            put(part, f"1. Original Images/{subfolder}/IDRiD_001.jpg")
        put_text(
            b / f"2. Groundtruths/{letter}. IDRiD_Disease Grading_{word} Labels.csv",
            *("Image name,Retinopathy grade,Risk of macular edema ,,,", f"IDRiD_001,{grade},2,,,"),
            end="\r\n",
        )
        tables = {
            f"1. Optic Disc Center Location/{letter}. IDRiD_OD_Center_{word} Set_Markups.csv": 70,
            f"2. Fovea Center Location/IDRiD_Fovea_Center_{word} Set_Markups.csv": 40,
        }
        for name, x in tables.items():
            header = "Image No,X- Coordinate,Y - Coordinate,,"
            put_text(c / "2. Groundtruths" / name, header, f"IDRiD_001,{x},{grade},,", ",,,,")


def write_fgadr(folder):
    root = folder / "FGADR-Seg-set_Release/Seg-set"
    put_text(root / "DR_Seg_Grading_Label.csv", "0000_1.png,2", "0001_3.png,4")
    put(root / "Original_Images", "0000_1.png", "0001_3.png")
    for pixels, name in enumerate(("Microaneurysms", "Hemohedge", "HardExudate", "SoftExudate"), 1):
        put_mask(root / f"{name}_Masks/0000_1.png", pixels)
    put_mask(root / "IRMA_Masks/0001_3.png", 7)


def write_chexpert(folder, layout="CheXpert-v1.0-small/{subset}"):
    """Write a miniature of CheXpert. A study is its views, then No Finding, then Edema."""
    studies = {
        "train": {
            "patient00001/study1": (["view1_frontal", "view2_lateral"], "1.0", ""),
            "patient00001/study2": (["view1_frontal"], "", "1.0"),
            "patient00002/study1": (
                ["view1_frontal", "view2_frontal", "view3_lateral"],
                "",
                "-1.0",
            ),
        },
        "valid": {"patient64541/study1": (["view1_frontal", "view2_lateral"], "0.0", "1.0")},
    }
    for subset, subset_studies in studies.items():
        lines = ["Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema"]
        for study, (views, *labels) in subset_studies.items():
            for view in views:
                put(folder / layout.format(subset=subset), f"{study}/{view}.jpg")
                path = f"CheXpert-v1.0-small/{subset}/{study}/{view}.jpg"
                lines.append(f"{path},Male,61,{view[6:].title()},,{','.join(labels)}")
        put_text((folder / layout.format(subset="valid")).parent / f"{subset}.csv", *lines)
