# Both papers' ideas on real photographs that anyone can download, with every eye tested once. A
# laptop can run it, as all rows share one frozen transformer that sees each photograph only once.
title: The open study
splits: 5

compute: {threads: 1}

# One recipe for every row. It was tried on `view_concat` and the first fold's validation eyes, and
# tuned for no model.
recipes:
  default:
    backbone: {name: patch_pyramid, weights: pretrained}
    preparation: {size: 518, normalise: true}
    augmentation:
      {rotation: 180, zoom: 0.1, shift: 0, brightness: 0.15, saturation: 0.3, contrast: 0.35, tint: 0.08,
       blur: 0.15, noise: 0.025, compression: 0.35}
    cached_copies: 0
    epochs: 5
    batch_size: 16
    learning_rate: 3e-3
    warmup: 0.1
    clip_norm: 2
    view_dropout: 0.25
    loss: ordinal
    decision: cut_points
    select_by: auc_macro
  own_loss: {loss: focal}
  # With twice the eyes, this is about as many steps.
  pooled: {epochs: 3}

datasets:
  deepdrid: {split: {folds: 5}}
  idrid: {split: {folds: 5}}
  both: {pool: [deepdrid, idrid], train_only: {seen_by: ready}, recipe: pooled}

models:
  paragraph: &graph
    segmenters: ready
    settings: {width: 64, dropout: 0.1}
  eyegraph: *graph
  backbone_counts: {segmenters: ready}
  # Every model that joins the views and shares the recipe, so that none is picked by its score.
  mean_of_all:
    label: Mean of seven models
    ensemble: [view_concat, mvgfdr_no_fusion, mvgfdr_no1, mvgfdr_no2, mvgfdr_no3, mvgfdr_gcr, mvgfdr]
  # These keep their own layers and losses, on the backbone and recipe of the other rows.
  tmc: {label: TMC, model: "fundusgraph.models.baselines.tmc:TMC", version: 1, recipe: own_loss}
  etmc: {label: ETMC, model: "fundusgraph.models.baselines.tmc:ETMC", version: 1, recipe: own_loss}
  cabnet: {label: CABNet, model: "fundusgraph.models.baselines.cabnet:CABNet", version: 1}
  green: {label: GREEN, model: "fundusgraph.models.baselines.green:GREEN", version: 1}

tables:
  mvgfdr_table2:
    caption: One view against several
    dataset: deepdrid
    rows: [single_view, mvgfdr]
    columns: &columns [accuracy, kappa, qwk, referable_auc, log_loss]
    intervals: true
    significance: true
  mvgfdr_table4:
    caption: Ways to join the views
    dataset: deepdrid
    rows: [view_concat, mvgfdr_no_fusion, tmc, etmc, mvgfdr_gcr, mvgfdr]
    columns: *columns
    intervals: true
    significance: true
  mvgfdr_table7:
    caption: Ablation of MVGFDR's components
    dataset: deepdrid
    rows: [mvgfdr_no_fusion, mvgfdr_no1, mvgfdr_no2, mvgfdr_no3, mvgfdr]
    labels: {mvgfdr_no1: No.1, mvgfdr_no2: No.2, mvgfdr_no3: No.3}
    marks:
      Fusion: [mvgfdr_no1, mvgfdr_no2, mvgfdr_no3, mvgfdr]
      Selection: [mvgfdr_no2, mvgfdr]
      Reconstruction: [mvgfdr_no3, mvgfdr]
    columns: *columns
    intervals: true
    significance: true
  averaging:
    caption: One model against the mean of several
    dataset: deepdrid
    rows: [mvgfdr, mean_of_all]
    proposed: mean_of_all
    columns: *columns
  missing_views:
    caption: Grading with fewer views
    dataset: deepdrid
    rows: [view_concat, mvgfdr_no_fusion, mvgfdr]
    columns: [accuracy_views1, accuracy_views2, qwk_views1, qwk_views2]
  paragraph_table1:
    caption: Grading each photograph by itself, and averaging an eye's
    dataset: both
    rows: [backbone, cabnet, green, paragraph]
    columns: &paragraph_columns [qwk, accuracy, f1_macro, referable_auc, log_loss]
    intervals: true
    significance: true
  paragraph_table2:
    caption: Ablation of PARAGraph's components
    dataset: both
    rows:
      - paragraph_no_lesions
      - paragraph_lesions
      - paragraph_no_regions
      - paragraph_no_priors
      - paragraph_no_late_fusion
      - paragraph_no_global
      - paragraph_no_bias
      - paragraph
    columns: *paragraph_columns
    intervals: true
    significance: true
  counts:
    caption: PARAGraph against plain counts of its lesions
    dataset: both
    rows: [backbone, lesion_counts, backbone_counts, paragraph]
    columns: *paragraph_columns
    intervals: true
    significance: true
  whole_eye:
    caption: One lesion graph for the whole eye, against counts and PARAGraph
    dataset: both
    rows: &graders [backbone, lesion_counts, backbone_counts, paragraph, eyegraph]
    proposed: eyegraph
    columns: *paragraph_columns
    intervals: true
    significance: true
  screening:
    caption: Referral, and review of the least confident eyes
    dataset: both
    rows: *graders
    proposed: eyegraph
    columns: [referable_sensitivity, referable_specificity, brier, accuracy, accuracy_review30]
    intervals: true
    significance: true

figures:
  mvgfdr_fig6:
    kind: tsne
    caption: t-SNE of the test eyes' embeddings
    dataset: deepdrid
    rows: [mvgfdr]
  paragraph_fig3:
    kind: degradation
    caption: Grading with faulty masks
    dataset: both
    rows: [paragraph]
  roc:
    kind: roc
    caption: Finding referable disease
    dataset: both
    rows: &shown [backbone, lesion_counts, paragraph, eyegraph]
  confusion:
    kind: confusion
    caption: True and predicted grades
    dataset: both
    rows: *shown
  calibration:
    kind: calibration
    caption: How far the probabilities can be trusted
    dataset: both
    rows: *shown
