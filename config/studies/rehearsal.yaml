# The paper study, shrunk: each of its rows, at its tiny size, on phantoms in the real datasets'
# layouts. It shows that every job runs. Its figures mean nothing.
extends: paper
title: A rehearsal of the paper study
splits: 2
stand_ins: true
skip_absent: false

compute: {runs_per_job: 60, threads: 1, device: cpu, precision: float32}
resources:
  all: {memory_gb: 4, minutes: 5}

shrink:
  preparation: {size: 64}
  epochs: 2
  batch_size: 16
  learning_rate: 2e-3

recipes:
  default:
    backbone: &pvt
      name: pvt_medium
      weights: random
      # As wide as the largest number of nodes in the sweep.
      options: {depths: [1, 1, 1, 1], widths: [64, 64, 64, 64], heads: [1, 1, 2, 2]}

models:
  view_concat: {tiny: {}}
  mvgfdr:
    tiny:
      settings: {reconstructor_width: 16, reconstructor_depth: 1}
      recipe: {backbone: *pvt}
  paragraph: &lesion_graph
    tiny:
      settings: {width: 32, heads: 2}
      recipe:
        backbone: &swin
          name: swin_tiny_patch4_window7_224.ms_in1k
          weights: random
          options: {embed_dim: 16, depths: [1, 1, 1, 1], num_heads: [1, 1, 2, 2]}
  eyegraph: *lesion_graph
  view_concat_matched: {tiny: {recipe: {backbone: *swin}}}

segmenters:
  paper:
    lesions:
      widths: &widths [16, 16, 16, 16]
      samples: 400
      recipe:
        {backbone: *swin, preparation: {size: 128}, epochs: 3, batch_size: 8, micro_batch_size: 4, learning_rate: 1e-2}
    disc:
      widths: *widths
      samples: 200
      recipe: &landmark
        backbone:
          name: resnet50.a1_in1k
          weights: random
          options: {layers: [1, 1, 1, 1], channels: [8, 8, 16, 16]}
        preparation: {size: 64}
        epochs: 2
        learning_rate: 1e-2
    fovea: {widths: *widths, samples: 200, sigma: 50, recipe: *landmark}

generators:
  default:
    base: tiny
    size: 32
    pretraining: {autoencoder_steps: 300, steps: 300}
    tuning: {steps: 10, batch_size: 2, optimiser: adamw, learning_rate: 3e-4}
    sampling: {strength: 0.7, steps: 3, guidance: 1, batch_size: 32, shards: 2}
