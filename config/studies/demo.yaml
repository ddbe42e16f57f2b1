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
    backbone: &tiny
      {name: resnet10t, weights: random, options: {channels: [16, 16, 32, 32], stem_width: 8}}
    preparation: {size: 48}
    epochs: 8
    learning_rate: 1e-2
  single_photograph:
    preparation: {size: 48}
    epochs: 10
    batch_size: 16
    learning_rate: 5e-3
  lesion_graph:
    # As in the paper. Otherwise the encoder alone learns phantoms, and leaves the graph idle.
    backbone_rate_factor: 0.1

datasets:
  lesion_phantom: {recipe: single_photograph}

segmenters:
  default:
    datasets: [lesion_phantom]
    optional_datasets: []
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
  mvgfdr:
    settings: {nodes: 8, reconstructor_width: 16, reconstructor_depth: 1, reconstructor_heads: 2}

tables:
  mvgfdr_table2: {dataset: phantom}
  mvgfdr_table4: {dataset: phantom}
  mvgfdr_table7: {dataset: phantom}
  paragraph_table1: {dataset: lesion_phantom}
  paragraph_table2:
    dataset: lesion_phantom
    rows: [paragraph_no_lesions, paragraph_lesions, paragraph]

figures:
  mvgfdr_fig6: {dataset: phantom}
  paragraph_fig2: {dataset: lesion_phantom, lesions: annotated}
  paragraph_fig3: {dataset: lesion_phantom}
  paragraph_fig4: {dataset: lesion_phantom}
  paragraph_fig5: {dataset: lesion_phantom}
