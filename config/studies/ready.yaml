# Builds the models that come with the package, from DeepDRiD and IDRiD. docs/ready.md describes them.
title: The ready models
splits: 1

ship:
  grader: patch_grader
  dataset: both
  segmenters: to_ship
  licence: >-
    The weights in this package are under CC BY-SA 4.0, as DeepDRiD is. The grader's backbone,
    DINOv2 by M. Oquab et al. (Meta AI), is under Apache 2.0, and is fetched from its publisher.
  limits: >-
    It has learnt from about a thousand eyes of people with diabetes in China and India, on two
    datasets' cameras with a field of about 50 degrees. Other cameras and populations may give far
    lower scores. It looks for diabetic retinopathy alone: it does not grade macular oedema, and
    it can clear an eye with another disease, or take that for retinopathy. Mild disease is often
    missed. It is not for wide-field or grey pictures.

datasets:
  both: {pool: [deepdrid, idrid]}
  # Recipes are chosen on these two, which touch no test set.
  without_idrid: {pool: [deepdrid, idrid], leave_out: idrid}
  without_deepdrid: {pool: [deepdrid, idrid], leave_out: deepdrid}

recipes:
  default: {lesion_weight: 3, select_by: auc_macro}

segmenters:
  to_ship:
    datasets: [idrid, deepdrid]
    # The lowest that leaves under two false lesions in the healthy training eyes
    # that the segmenter was not trained on.
    least_peak: 0.99
    lesions:
      widths: [64, 48, 32]
      patch: 160
      samples: 6000
      healthy: 100
      validation_fraction: 0
      recipe:
        preparation: {size: 1024}
        # The healthy photographs are smaller than the annotated ones. Without `compression`, the
        # network could learn that a soft picture has no lesions.
        augmentation:
          {rotation: 180, zoom: 0.25, brightness: 0.35, saturation: 0.3, tint: 0.25, blur: 0.1,
           noise: 0.025, compression: 0.3}
        epochs: 10
        batch_size: 10
        learning_rate: 2e-3
        warmup: 0.05
        clip_norm: 1
    disc:
      widths: [48, 32, 16]
      centres: true
      samples: 800
      recipe: &landmark
        preparation: {size: 256}
        augmentation:
          {rotation: 180, zoom: 0.35, shift: 0.6, brightness: 0.5, saturation: 0.4, tint: 0.3,
           blur: 0.2, noise: 0.03}
        epochs: 4
        batch_size: 8
        learning_rate: 2e-3
        warmup: 0.1
        clip_norm: 1
    # A fourth stage would take 17 MB. At this size, three see the whole picture.
    fovea:
      widths: [64, 48, 16]
      sigma: 30
      samples: 1500
      recipe:
        <<: *landmark
        preparation: {size: 160}

tables:
  pooled:
    caption: The ready grader on each dataset's test set
    heading: On DeepDRiD
    dataset: deepdrid
    trained_on: both
    rows: &rows [patch_grader]
    columns: &columns
      [qwk, accuracy, referable_auc, referable_sensitivity, referable_specificity, log_loss, brier]
    beside:
      - {heading: On IDRiD, dataset: idrid, trained_on: both}
  fewer_views:
    caption: The ready grader with one photograph of an eye, and with two
    dataset: deepdrid
    trained_on: both
    rows: *rows
    columns: [qwk_views1, qwk_views2]
  left_out:
    caption: Learning from one dataset, scored on the other's training set
    heading: From DeepDRiD to IDRiD
    dataset: without_idrid
    rows: *rows
    columns: *columns
    beside:
      - {heading: From IDRiD to DeepDRiD, dataset: without_deepdrid}
  other_camera:
    caption: Learning from one dataset, scored on the other's test set
    heading: From DeepDRiD to IDRiD
    dataset: idrid
    trained_on: without_idrid
    rows: *rows
    columns: *columns
    beside:
      - {heading: From IDRiD to DeepDRiD, dataset: deepdrid, trained_on: without_deepdrid}
