# Every table and figure, with a few rows each, from tiny networks on drawn phantoms.
extends: open_resnet
title: The demo study
# A study that extends this one with tables of its own runs those alone.
only_own: true

compute:
  # A run takes about as long as importing torch, and is too small to gain from a second thread,
  # a GPU or a narrower type.
  runs_per_job: 20
  threads: 1
  device: cpu
  precision: float32
resources:
  all: {memory_gb: 4, minutes: 5}

# Compared methods take their tiny sizes.
shrink: {}

recipes:
  default:
    backbone: &tiny
      {name: resnet10t, weights: random, options: {channels: [16, 16, 32, 32], stem_width: 8}}
    preparation: {size: 48, enhance: false}
    augmentation: {rotation: 30}
    epochs: 8
    learning_rate: 1e-2
    focal_gamma: 2
  single_photograph:
    augmentation: {rotation: 180}
    preparation: {size: 48}
    epochs: 10
    batch_size: 16
    learning_rate: 5e-3
    focal_gamma: 0
  generated_views:
    preparation: {size: 32}
  compared: {epochs: 8, batch_size: 16, micro_batch_size: null}
  lesion_graph:
    # As in the paper. Otherwise the encoder alone learns phantoms, and leaves the graph idle.
    backbone_rate_factor: 0.1
  whole_eye: {epochs: 4, learning_rate: 5e-3, backbone_rate_factor: 0.1, view_dropout: 0.25, clip_norm: 1}

datasets:
  lesion_phantom: {recipe: single_photograph}
  # In the places of MFIDDR, DDR and MVG-DDR.
  four_view_phantom:
    title: Drawn phantoms of four views
    reader: phantom
    views: 4
    grades: &icdr [No DR, Mild, Moderate, Severe, Proliferative]
    phantom: {train_patients: 40, test_patients: 20, size: 64, seed: 2}
    split: &official {train_on: [train], test_on: [test], validation_fraction: 0.2}
    recipe: generated_views
  one_view_phantom:
    title: Drawn phantoms of one view
    reader: phantom
    views: 1
    grades: *icdr
    phantom: {train_patients: 50, test_patients: 20, size: 64, seed: 3}
    split: *official
    recipe: generated_views
  generated_phantom:
    title: Phantoms with generated views
    generated: {protocol: by_grade}
  label_free_phantom:
    title: Phantoms with label-free views
    generated: {protocol: label_free}
  probe_phantom:
    title: The probe of the generated views
    generated: {protocol: by_grade, probe: true}

generators:
  default:
    base: tiny
    teacher: four_view_phantom
    source: one_view_phantom
    size: 32
    pretraining: {autoencoder_steps: 300, steps: 300}
    tuning: {steps: 10, batch_size: 2, optimiser: adamw, learning_rate: 3e-4}
    sampling: {strength: 0.7, steps: 3, guidance: 1, batch_size: 32, shards: 1}

segmenters:
  default:
    datasets: [lesion_phantom]
    optional_datasets: []
    least_peak: null
    lesions:
      widths: [16, 16]
      patch: 32
      samples: 2400
      recipe: {backbone: *tiny, preparation: {size: 64}, epochs: 2, batch_size: 16, learning_rate: 2e-2}
    disc:
      widths: [16, 16]
      samples: 600
      recipe: &landmark {backbone: *tiny, preparation: {size: 64}, epochs: 2, learning_rate: 2e-2}
    fovea:
      widths: [16, 16, 16]
      sigma: 50
      samples: 800
      recipe: *landmark

models:
  paragraph:
    recipe: lesion_graph
    settings: {width: 32, heads: 2, dropout: 0.1}
  eyegraph:
    recipe: whole_eye
    settings: {width: 32, heads: 2, dropout: 0.1}
    splits: 2
  mvgfdr:
    settings: {nodes: 8, reconstructor_width: 16, reconstructor_depth: 1, reconstructor_heads: 2}
  # Only the two proposed models take all five splits.
  single_view: {splits: 2}
  view_concat: {splits: 2}
  backbone: {splits: 2}
  etmc: &compared {splits: 1, recipe: compared}
  tmc: *compared
  plremix: *compared
  mvgfdr_gcr: &once {splits: 1}
  mvgfdr_no1: *once
  mvgfdr_no2: *once
  mvgfdr_no3: *once
  paragraph_no_lesions: *once
  paragraph_lesions: *once

tables:
  mvgfdr_table1:
    caption: Each grade, from one view and from several
    dataset: phantom
    rows: [single_view, mvgfdr]
    columns: &by_grade
      [precision_0, sensitivity_0, f1_0, precision_1, sensitivity_1, f1_1,
       precision_2, sensitivity_2, f1_2, precision_3, sensitivity_3, f1_3,
       precision_4, sensitivity_4, f1_4]
  mvgfdr_table2: {dataset: phantom}
  mvgfdr_table3:
    caption: Each grade, by the way of joining the views
    dataset: phantom
    rows: [view_concat, etmc, mvgfdr]
    columns: *by_grade
  mvgfdr_table4: {dataset: phantom, rows: [view_concat, etmc, mvgfdr_gcr, mvgfdr]}
  mvgfdr_table5:
    caption: Another dataset
    dataset: four_view_phantom
    rows: [tmc, plremix, mvgfdr]
    columns: [accuracy, specificity_weighted, kappa, f1_weighted, qwk]
  mvgfdr_table6:
    caption: Grading with generated views
    heading: "The paper's protocol: the true grade picks the generator"
    dataset: generated_phantom
    rows: [mvgfdr]
    columns: [accuracy, precision_weighted, specificity_weighted, kappa, f1_weighted]
    beside:
      - {heading: "Control: no grade is read", dataset: label_free_phantom}
      - {heading: The photograph alone, dataset: one_view_phantom, rows: [backbone]}
      - {heading: Probe of the paper's protocol, dataset: probe_phantom, rows: [view_concat]}
  mvgfdr_table7: {dataset: phantom}
  paragraph_table1: {dataset: lesion_phantom}
  paragraph_table2:
    dataset: lesion_phantom
    rows: [paragraph_no_lesions, paragraph_lesions, paragraph]
  whole_eye:
    caption: One lesion graph for the whole eye
    dataset: phantom
    rows: &graders [single_view, view_concat, mvgfdr, eyegraph]
  screening: {dataset: phantom, rows: *graders}
  missing_views: {dataset: phantom, rows: [view_concat, mvgfdr, eyegraph]}
  external:
    caption: Models of two views, on eyes of four
    heading: ""
    dataset: four_view_phantom
    trained_on: phantom
    rows: [single_view, view_concat]
    beside: []

figures:
  mvgfdr_fig1:
    kind: bands
    caption: Frequency bands, and the scores of ways to use the views
    dataset: phantom
    rows: [single_view, view_concat, etmc, mvgfdr]
  mvgfdr_fig3:
    kind: high_nodes
    caption: The share of each token that goes to the high nodes
    dataset: phantom
    rows: [mvgfdr]
  mvgfdr_fig5:
    kind: views
    caption: Photographed and generated views
    dataset: four_view_phantom
    beside: [generated_phantom, label_free_phantom]
  mvgfdr_fig6:
    caption: t-SNE of the test eyes' embeddings, and sweeps of MVGFDR's settings
    dataset: phantom
    sweeps:
      - {grid: {eta: [0.5, 0.9], alpha: [0.1, 0.3]}, metric: accuracy, splits: 1}
      - {grid: {nodes: [4, 8], k_theta: [0.5, 0.75]}, metric: f1_weighted, plot: surface, splits: 1}
  paragraph_fig2: {dataset: lesion_phantom, lesions: annotated}
  paragraph_fig3: {dataset: lesion_phantom}
  paragraph_fig4: {dataset: lesion_phantom}
  paragraph_fig5: {dataset: lesion_phantom}
