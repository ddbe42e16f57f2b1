# Datasets that a study can name. A study may override any key under its own `datasets:`.
# `reader` names a module in fundusgraph/data/datasets/. `published` counts eyes by grade.
# `paper_split` overrides `split` in a study with `protocol: paper`.
# None of the addresses has been tried live.

phantom:
  title: Drawn phantoms
  reader: phantom
  views: 2
  grades: &icdr [No DR, Mild, Moderate, Severe, Proliferative]
  phantom: {train_patients: 200, test_patients: 100, size: 128, seed: 0}
  split: {train_on: [train], test_on: [test], validation_fraction: 0.2}

lesion_phantom:
  title: Drawn phantoms with masks
  reader: phantom
  views: 1
  grades: *icdr
  phantom: {train_patients: 150, test_patients: 50, size: 128, seed: 1, annotated: true}
  split: {train_on: [train], test_on: [test], validation_fraction: 0.2}

deepdrid:
  title: DeepDRiD
  reader: deepdrid
  folder: DeepDRiD
  views: 2
  grades: *icdr
  # Not every copy has the graded online-evaluation set, so the official validation set is the test.
  split: {train_on: [training], test_on: [validation], validation_fraction: 0.2}
  published:
    training: [270, 70, 117, 107, 36]
    validation: [87, 23, 46, 34, 10]
    evaluation: [100, 18, 36, 36, 10]
  obtain: Download it from https://github.com/deepdrdoc/DeepDRiD, which needs no login.
  sources:
    release:
      provides: regular-fundus-training.csv
      url: https://zenodo.org/api/records/8248825/files/deepdrdoc/DeepDRiD-v1.1.zip/content
      size: 1373472897
      checksum: md5:3379e2fd7a2dd398545a67148420a5d3
  credit: >-
    R. Liu et al., "DeepDRiD", Patterns 3(6), 2022; graded by the challenge's ophthalmologists;
    CC BY-SA 4.0.

mfiddr:
  title: MFIDDR
  reader: mfiddr
  folder: MFIDDR
  views: 4
  grades: *icdr
  split: &official {train_on: [train], test_on: [test], validation_fraction: 0.2}
  paper_split: &no_validation {validation_fraction: 0}
  published:
    train: [3914, 1385, 569, 473, 121]
    test: [1334, 447, 183, 148, 39]
  obtain: Apply with the form that https://github.com/mfiddr/MFIDDR links to.
  sources:
    release: {provides: train_fourpic_label.csv}
  credit: MFIDDR, X. Luo et al., AAAI 2023.

drtid:
  title: DRTiD
  reader: drtid
  folder: DRTiD
  views: 2
  grades: *icdr
  split: *official
  paper_split: *no_validation
  published:
    train: [482, 90, 260, 130, 38]
    test: [265, 50, 146, 69, 20]
  obtain: Apply with the form that https://github.com/FDU-VTS/DRTiD links to.
  sources:
    release: {provides: a. DR_grade_Training.csv}
  caveat: >-
    The MVGFDR paper names no split of DRTiD, so the official one is an assumption. Its patients
    are unknown, so fellow eyes may lie on both sides.
  credit: DRTiD, github.com/FDU-VTS/DRTiD; for research only.

ddr:
  title: DDR
  reader: ddr
  folder: DDR
  views: 1
  grades: *icdr
  split: {train_on: [train, valid], test_on: [test], validation_fraction: 0.2}
  paper_split: {validation_fraction: 0, train_fraction: 0.8}
  published:
    train: [3133, 315, 2238, 118, 456]
    valid: [1253, 126, 895, 47, 182]
    test: [1880, 189, 1344, 71, 275]
  obtain: Download it by a link at https://github.com/nkicsl/DDR-dataset, which needs no login.
  sources:
    release:
      provides: DR_grading
      archive: DDR-dataset.zip
      parts: 10
      drive_folder: 1z6tSFmxW_aNayUqVxx6h6bY4kwGzUTEC
  credit: DDR, github.com/nkicsl/DDR-dataset.

mvg_ddr:
  title: MVG-DDR
  generated: {protocol: by_grade}
  # Applies if a study sets `labels` to a table of the authors' copy.
  views: 4
  caveat: In MVG-DDR the true grade picks the generator, and its paper names no split.

mvg_ddr_label_free:
  title: MVG-DDR, label-free
  generated: {protocol: label_free}

mvg_ddr_probe:
  title: MVG-DDR's probe
  generated: {protocol: by_grade, probe: true}

messidor2:
  title: Messidor-2
  reader: messidor2
  folder: Messidor-2
  views: 1
  grades: *icdr
  split: {train_on: [all], test_fraction: 0.2, validation_fraction: 0.2}
  paper_split: {validation_fraction: 0, by: photograph}
  published:
    all: [1017, 270, 347, 75, 35]
  sources:
    photographs:
      provides: IMAGES
      archive: IMAGES.zip
      parts: 4
      obtain: >-
        Apply at https://www.adcis.net/en/third-party/messidor2/, and keep its messidor-2.csv with
        the photographs.
    grades:
      provides: messidor_data.csv
      archive: messidor2-dr-grades.zip
      kaggle_dataset: google-brain/messidor2-dr-grades
      obtain: Get messidor_data.csv from https://www.kaggle.com/datasets/google-brain/messidor2-dr-grades.
  credit: >-
    Messidor-2, provided by the Messidor program's partners (adcis.net); adjudicated grades from
    Google Brain; for research and education only.

aptos:
  title: APTOS 2019
  reader: aptos
  folder: APTOS
  views: 1
  grades: *icdr
  split: {train_on: [train], test_fraction: 0.2, validation_fraction: 0.2}
  paper_split: *no_validation
  published:
    train: [1805, 370, 999, 193, 295]
  obtain: Download it from https://www.kaggle.com/c/aptos2019-blindness-detection/data.
  sources:
    release:
      provides: train_images
      archive: aptos2019-blindness-detection.zip
      kaggle_competition: aptos2019-blindness-detection
  caveat: Not comparable with the PARAGraph paper, which keeps 2,013 photographs without listing them.
  credit: APTOS 2019 Blindness Detection, on Kaggle, under the competition's rules.

idrid:
  title: IDRiD
  reader: idrid
  folder: IDRiD
  views: 1
  grades: *icdr
  split: *official
  published:
    train: [134, 20, 136, 74, 49]
    test: [34, 5, 32, 19, 13]
  obtain: >-
    Download it, with a free login, from
    https://ieee-dataport.org/open-access/indian-diabetic-retinopathy-image-dataset-idrid.
  # A copy on Zenodo, whose uploader we have not confirmed.
  sources:
    segmentation:
      provides: 2. All Segmentation Groundtruths
      archive: A. Segmentation.zip
      url: https://zenodo.org/records/17219542/files/A.%20Segmentation.zip?download=1
      size: 584315841
      checksum: md5:bdf5cd10b8b14d62e1178dda245cff60
      optional: true
    grading:
      provides: a. IDRiD_Disease Grading_Training Labels.csv
      archive: B. Disease Grading.zip
      url: https://zenodo.org/records/17219542/files/B.%20Disease%20Grading.zip?download=1
      checksum: md5:b9239a4b956021a1cf0225522f11f58f
    localization:
      provides: 1. Optic Disc Center Location
      archive: C. Localization.zip
      url: https://zenodo.org/records/17219542/files/C.%20Localization.zip?download=1
      optional: true
  credit: >-
    P. Porwal, S. Pachade, M. Kokare et al., "IDRiD", Data 3(3), 2018; annotated by its authors'
    experts; CC BY 4.0.

fgadr:
  title: FGADR
  reader: fgadr
  folder: FGADR
  views: 1
  grades: *icdr
  split: {train_on: [all], test_fraction: 0.2, validation_fraction: 0.2}
  published:
    all: [101, 212, 595, 647, 287]
  obtain: Send in the signed research agreement from https://csyizhou.github.io/FGADR/.
  sources:
    release: {provides: DR_Seg_Grading_Label.csv}
  credit: FGADR Seg-set, csyizhou.github.io/FGADR; for non-commercial research only.

chexpert:
  title: CheXpert
  reader: chexpert
  folder: CheXpert
  views: 2
  fundus: false
  grades: [Negative, Positive]
  options: {target: No Finding, uncertain: ignore, pairing: both}
  # 75% of the patients to train on, and 12.5% each to validate and to test.
  split: {train_on: [train], test_fraction: 0.125, validation_fraction: 0.142857}
  obtain: Register at https://stanfordmlgroup.github.io/competitions/chexpert/.
  sources:
    release: {provides: train.csv}
  caveat: >-
    Not comparable with the MVGFDR paper, which names no target, pairing, split or policy for
    uncertain labels.
  credit: CheXpert, Stanford ML Group, under its research agreement.
