# The open study's tables and figures, from tiny networks on drawn phantoms. Nothing is downloaded.
extends: open
title: The demo study

compute:
  # A run takes about as long as importing torch, and is too small to gain from a second thread,
  # a GPU or a narrower type.
  runs_per_job: 10
  threads: 1
  device: cpu
  precision: float32

recipes:
  default:
    backbone: {name: test_resnet, weights: random, options: {channels: [16, 24, 16, 48]}}
    preparation: {size: 64}
    epochs: 12
    batch_size: 32
    learning_rate: 5e-3

models:
  mvgfdr:
    settings: {nodes: 8, reconstructor_width: 16, reconstructor_depth: 1, reconstructor_heads: 2}

tables:
  mvgfdr_table2: {dataset: phantom}
  mvgfdr_table4: {dataset: phantom}
  mvgfdr_table7: {dataset: phantom}

figures:
  mvgfdr_fig6: {dataset: phantom}
