# One run of a tiny MVGFDR on phantoms, with enough epochs to be interrupted twice.
splits: 1
compute: {runs_per_job: 1, threads: 1, device: cpu, precision: float32}
datasets:
  phantom:
    phantom: {train_patients: 16, test_patients: 8, size: 64}
models:
  mvgfdr:
    settings: {nodes: 8, reconstructor_width: 8}
recipes:
  default:
    backbone: {name: resnet10t, weights: random, options: {channels: [8, 8, 16, 16], stem_width: 8}}
    preparation: {size: 32}
    epochs: 30
    batch_size: 8
tables:
  main: {dataset: phantom, rows: [mvgfdr], columns: [accuracy, qwk]}
