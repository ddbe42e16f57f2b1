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
    backbone: {name: resnet10t, weights: random, options: {channels: [16, 16, 32, 32], stem_width: 8}}
    preparation: {size: 48}
    epochs: 8
    learning_rate: 1e-2

models:
  mvgfdr:
    settings: {nodes: 8, reconstructor_width: 16, reconstructor_depth: 1, reconstructor_heads: 2}

tables:
  mvgfdr_table2: {dataset: phantom}
  mvgfdr_table4: {dataset: phantom}
  mvgfdr_table7: {dataset: phantom}

figures:
  mvgfdr_fig6: {dataset: phantom}
