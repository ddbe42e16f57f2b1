# The study that wrote results/ here, with format version 1 of everything. All of it is synthetic.
# Never regenerate these files: they stand for what users have stored.
splits: 1
compute: {threads: 1, device: cpu, precision: float32}
datasets:
  phantom:
    phantom: {train_patients: 5, test_patients: 2, size: 48}
models:
  mvgfdr:
    settings: {nodes: 4, reconstructor_width: 4, reconstructor_depth: 1, reconstructor_heads: 1}
recipes:
  default:
    backbone: {name: resnet10t, weights: random, options: {channels: [4, 4, 8, 8], stem_width: 4}}
    preparation: {size: 32}
    epochs: 12
    batch_size: 4
    learning_rate: 1e-2
    select_by: specificity_macro
tables:
  main: {dataset: phantom, rows: [view_concat, mvgfdr], columns: [accuracy, auc_macro]}
