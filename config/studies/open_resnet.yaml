# The open study's datasets with their official test sets, and a ResNet that is fine-tuned as a whole.
# The demo and open_full take their tables from here.
title: The open study, with a fine-tuned ResNet
splits: 5
# These would more than double the hours on a CPU. Name their table, as in `tables=mvgfdr_table7`,
# or run them all, and the compared methods, with `study=open_full`.
on_request:
  [mvgfdr_gcr, mvgfdr_no1, mvgfdr_no2, mvgfdr_no3, paragraph_no_lesions, paragraph_lesions,
   paragraph_no_regions, paragraph_no_late_fusion, paragraph_no_global, paragraph_no_bias]

recipes:
  default:
    # In so few steps these weights learn faster than timm's newer a1_in1k.
    backbone: {name: resnet18.tv_in1k, weights: pretrained}
    preparation: {size: 224, crop: true, enhance: true}
    augmentation: {rotation: 180}
    # These two make the study fit a CPU. With a GPU, try more epochs and no frozen stage.
    epochs: 4
    frozen_stages: 1
    batch_size: 16
    # The paper's 1e-5 is for PVT and 100 epochs.
    learning_rate: 3e-4
    focal_gamma: 0
    weight_decay: 0.05
  # So that a model copes with a missing view.
  two_views: {view_dropout: 0.25, clip_norm: 1}
  # One photograph an eye, with PARAGraph's sampler and clipping.
  single_photograph:
    augmentation: {zoom: 0.15, shift: 0.05}
    epochs: 5
    batch_size: 8
    learning_rate: 2e-4
    sampling: balanced
    clip_norm: 1

datasets:
  deepdrid: {recipe: two_views}
  idrid: {recipe: single_photograph}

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
  paragraph_table1:
    caption: Grading from one photograph
    dataset: idrid
    rows: [backbone, paragraph]
    columns: &paragraph_columns [qwk, accuracy, f1_macro, specificity_macro]
  paragraph_table2:
    caption: Ablation of PARAGraph's components
    dataset: idrid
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
  whole_eye:
    caption: One lesion graph for the whole eye, beside PARAGraph averaged over the views
    dataset: deepdrid
    rows: &graders [single_view, view_concat, mvgfdr, paragraph, eyegraph]
    proposed: eyegraph
    columns: *columns
  screening:
    caption: Referral, calibration, and review of the least confident eyes
    dataset: deepdrid
    rows: *graders
    proposed: eyegraph
    columns:
      [referable_sensitivity, referable_specificity, calibration_error,
       accuracy, accuracy_review10, accuracy_review30, accuracy_review50]
  missing_views:
    caption: Grading with fewer views
    dataset: deepdrid
    rows: [view_concat, mvgfdr, paragraph, eyegraph]
    proposed: eyegraph
    columns: [accuracy_views1, accuracy_views2, qwk_views1, qwk_views2]
  external:
    caption: Each dataset's models on the other's test set
    heading: On IDRiD
    dataset: idrid
    trained_on: deepdrid
    rows: *graders
    proposed: null
    columns: [qwk, accuracy, referable_sensitivity, referable_specificity, calibration_error]
    beside:
      - {heading: On DeepDRiD, dataset: deepdrid, trained_on: idrid, rows: [backbone, paragraph]}

figures:
  mvgfdr_fig6:
    kind: tsne
    caption: t-SNE of the test eyes' embeddings
    dataset: deepdrid
    rows: [mvgfdr]
  paragraph_fig2:
    kind: faithfulness
    caption: Deleting and inserting lesions
    dataset: idrid
    rows: [paragraph]
    # True masks, as in the paper. Only three of IDRiD's graded test photographs have any.
    lesions: unseen
  paragraph_fig3:
    kind: degradation
    caption: Grading with faulty masks
    dataset: idrid
    rows: [paragraph]
  paragraph_fig4:
    kind: attribution
    caption: Integrated Gradients of the correct predictions
    dataset: idrid
    rows: [paragraph]
  paragraph_fig5:
    kind: tsne
    caption: t-SNE of the test eyes' embeddings
    dataset: idrid
    rows: [backbone, paragraph]
