# Real photographs that anyone can download, with a network that a laptop can train.
title: The open study
splits: 5

recipes:
  default:
    backbone: {name: resnet18.a1_in1k, weights: pretrained}
    preparation: {size: 224, crop: true}
    epochs: 8
    batch_size: 16
    # These weights were made with a high rate. The paper's 1e-5 is for PVT and 100 epochs.
    learning_rate: 1e-3
    weight_decay: 0.05

tables:
  mvgfdr_table2:
    caption: One view against several
    dataset: deepdrid
    rows: [single_view, mvgfdr]
    columns: &columns [accuracy, specificity_weighted, kappa, f1_weighted, auc_macro, qwk]
  mvgfdr_table4:
    caption: Ways to join the views
    dataset: deepdrid
    rows: [view_concat, mvgfdr_gcr, mvgfdr]
    columns: *columns
  mvgfdr_table7:
    caption: Ablation of MVGFDR's components
    dataset: deepdrid
    rows: [mvgfdr_no1, mvgfdr_no2, mvgfdr_no3, mvgfdr]
    labels: {mvgfdr_no1: No.1, mvgfdr_no2: No.2, mvgfdr_no3: No.3}
    marks:
      Fusion: [mvgfdr_no1, mvgfdr_no2, mvgfdr_no3, mvgfdr]
      Selection: [mvgfdr_no2, mvgfdr]
      Reconstruction: [mvgfdr_no3, mvgfdr]
    columns: [accuracy, precision_weighted, specificity_weighted, kappa, f1_weighted, qwk]

figures:
  mvgfdr_fig6:
    kind: tsne
    caption: t-SNE of the test eyes' embeddings
    dataset: deepdrid
    rows: [mvgfdr]
