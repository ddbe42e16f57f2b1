# Datasets that a study can name. A study may override any key under its own `datasets:`.

phantom:
  title: Drawn phantoms
  reader: phantom
  views: 2
  grades: &icdr [No DR, Mild, Moderate, Severe, Proliferative]
  phantom: {train_patients: 200, test_patients: 100, size: 128, seed: 0}
  split: {train_on: [train], test_on: [test], validation_fraction: 0.2}

deepdrid:
  title: DeepDRiD
  reader: deepdrid
  folder: DeepDRiD
  views: 2
  grades: *icdr
  # Not every copy has the graded online-evaluation set, so the official validation set is the test.
  split: {train_on: [training], test_on: [validation], validation_fraction: 0.2}
  obtain: Download it from https://github.com/deepdrdoc/DeepDRiD, which needs no login.
  credit: >-
    R. Liu et al., "DeepDRiD", Patterns 3(6), 2022; graded by the challenge's ophthalmologists;
    CC BY-SA 4.0.
