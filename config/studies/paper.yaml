# Every table and figure of both papers, on their datasets, at their sizes. It needs GPUs:
# run `fundusgraph plan --study paper` and `make rehearsal` first. docs/paper-study.md describes it.
title: The paper study
splits: 5
# Validation data chooses the epoch. `--config protocol=paper` trains as the papers do.
protocol: ours
skip_absent: true

recipes:
  # MVGFDR's, which also serves each compared method that has no recipe of its own.
  default:
    backbone: {name: pvt_medium}
    preparation: {size: 224, crop: false}
    epochs: 100
    batch_size: 40
    optimiser: adam
    learning_rate: 1e-5
    weight_decay: 0
    warmup: 0
    select_by: accuracy
  # The same for PARAGraph's tables.
  single_photograph: &single_photograph
    preparation: {size: 1024}
    augmentation: &strong
      {rotation: 180, zoom: 0.15, shift: 0.1, contrast: 0.2, saturation: 0.2, hue: 0.1, blur: 0.3}
    epochs: 50
    batch_size: 8
    optimiser: adamw
    learning_rate: 1e-4
    final_learning_rate: 1e-6
    weight_decay: 0.05
    sampling: balanced
    clip_norm: 1
    select_by: qwk
  # A chest has a top, and a left.
  radiograph: {augmentation: {flip: false}}
  # As in the scripts of PARAGraph's authors.
  swin_l: {epochs: 30, batch_size: 4, backbone_rate_factor: 0.01, weight_decay: 0.01}
  vit_l: {preparation: {size: 512}, epochs: 20, backbone_rate_factor: 0.01, weight_decay: 0.01}
  # Random weights learn next to nothing at 1e-5.
  from_random_weights: {learning_rate: 1e-3, warmup: 0.05}

datasets:
  messidor2: {recipe: single_photograph}
  aptos: {recipe: single_photograph}
  ddr: {recipe: single_photograph}
  # It is here to train the segmenters, which need all its parts.
  idrid: {sources: {segmentation: {optional: false}, localization: {optional: false}}}
  chexpert: {recipe: radiograph}
  mvg_ddr: {recipe: default}
  mvg_ddr_label_free: {recipe: default}
  mvg_ddr_probe: {recipe: default}

models:
  mvgfdr:
    method_recipe: {backbone: {name: pvt_medium}}
  paragraph:
    segmenters: paper
    resources: large
    method_recipe: &paragraph
      backbone: {name: swin_tiny_patch4_window7_224.ms_in1k}
      preparation: {size: 512}
      backbone_rate_factor: 0.1
      focal_gamma: 0
  # With PARAGraph's recipe, and with views dropped.
  eyegraph:
    segmenters: paper
    resources: large
    method_recipe: &whole_eye
      <<: [*paragraph, *single_photograph]
      augmentation: {<<: *strong, one_warp: true}
      view_dropout: 0.25
  # EyeGraph's rivals get its network, size and recipe, so that only the method differs.
  view_concat_matched:
    {label: "View concatenation, EyeGraph's recipe", extends: view_concat, resources: large, method_recipe: *whole_eye}
  mvgfdr_matched:
    {label: "MVGFDR, EyeGraph's recipe", extends: mvgfdr, resources: large, method_recipe: *whole_eye}
  # Its authors start from these, as LFMVDR-style does through it. Without them neither is run.
  mvcinn:
    method_recipe: {backbone: {weights: weights/Conformer_base_patch16.pth}}
    obtain_weights: >-
      Download Conformer_base_patch16.pth from the model zoo of github.com/pengzhiliang/Conformer
      into weights/.
  # timm's a1_in1k weights were made with a high rate, and hardly move at 1e-5.
  resnet50: {method_recipe: {backbone: {name: resnet50.tv_in1k}}}
  se_bn_inception: {recipe: from_random_weights}
  densenet121: {resources: large}
  swin_l: {recipe: swin_l}
  vit_l: {recipe: vit_l}
  lfmvdr_lesions: {segmenters: paper}
  mvtsm_lesions: {segmenters: paper}
  smvdr_lesions: {segmenters: paper}

tables:
  mvgfdr_table1:
    caption: Each grade, against the best single view
    dataset: mfiddr
    rows:
      [inception_resnet_v2, mobilenet_v2, resnet50, resnext50, convnext_b, swin_b, vim, pvt_m, pvt_l,
       retfound, mvgfdr]
    columns: &by_grade
      [precision_0, sensitivity_0, f1_0, precision_1, sensitivity_1, f1_1,
       precision_2, sensitivity_2, f1_2, precision_3, sensitivity_3, f1_3,
       precision_4, sensitivity_4, f1_4]
  mvgfdr_table2:
    caption: Against the best single view
    dataset: mfiddr
    rows:
      [inception_resnet_v2, mobilenet_v2, resnet50, resnext50, convnext_b, swin_b, vim, pvt_m, pvt_l,
       retfound, mvgfdr_gcr, mvgfdr]
    columns: &overall [accuracy, specificity_weighted, kappa, f1_weighted, auc_macro]
  mvgfdr_table3:
    caption: Each grade, against multi-view methods
    dataset: mfiddr
    rows: [retfound_multi_view, mvcinn, etmc, lfmvdr_lesions, mvtsm_lesions, smvdr_lesions, mvgfdr]
    columns: *by_grade
    beside:
      - &ours
        heading: Ours, in neither paper, at 512 px with Swin-T
        dataset: mfiddr
        rows: &matched [view_concat_matched, mvgfdr_matched, eyegraph]
  mvgfdr_table4:
    caption: Against multi-view methods
    heading: End to end
    dataset: mfiddr
    rows: [retfound_multi_view, mvcinn, etmc, lfmvdr, mvtsm, smvdr]
    columns: *overall
    beside:
      - {heading: With lesion masks, dataset: mfiddr, rows: [lfmvdr_lesions, mvtsm_lesions, smvdr_lesions]}
      - {heading: Proposed, dataset: mfiddr, rows: [mvgfdr_gcr, mvgfdr]}
      - {heading: "Our control: the same head without fusion", dataset: mfiddr, rows: [mvgfdr_no_fusion]}
      - *ours
  mvgfdr_table5:
    caption: Two views, and another modality
    dataset: drtid
    rows: [mvcinn, plremix, qmix, mvgfdr]
    # The printed kappas of Tables V and VI cannot be unweighted ones, so both kinds are shown.
    columns: [accuracy, specificity_weighted, kappa, f1_weighted, qwk]
    beside:
      - {dataset: chexpert, rows: [mvcinn, tmc, mv_hfmd, mvgfdr]}
  mvgfdr_table6:
    caption: Grading with generated views
    heading: The best single view
    dataset: mvg_ddr
    rows: [resnet50, densenet121, se_bn_inception, swin_b, pvt_m, pvt_l, retfound, vim]
    columns: [accuracy, precision_weighted, specificity_weighted, kappa, f1_weighted, qwk]
    beside:
      - {heading: All views, dataset: mvg_ddr, rows: [retfound_multi_view, mvcinn, etmc, mvgfdr]}
      - {heading: "Our control: no grade is read", dataset: mvg_ddr_label_free, rows: [pvt_m, mvgfdr]}
      - {heading: Our probe for a leak, dataset: mvg_ddr_probe, rows: [view_concat]}
  mvgfdr_table7:
    caption: Ablation of MVGFDR's components
    dataset: mfiddr
    rows: [mvgfdr_no_fusion, mvgfdr_no1, mvgfdr_no2, mvgfdr_no3, mvgfdr]
    labels: {mvgfdr_no1: No.1, mvgfdr_no2: No.2, mvgfdr_no3: No.3}
    marks:
      Fusion: [mvgfdr_no1, mvgfdr_no2, mvgfdr_no3, mvgfdr]
      Selection: [mvgfdr_no2, mvgfdr]
      Reconstruction: [mvgfdr_no3, mvgfdr]
    columns: [accuracy, precision_weighted, specificity_weighted, kappa, f1_weighted]
  paragraph_table1:
    caption: Grading from one photograph
    dataset: messidor2
    rows: [densenet121, efficientnet_b7, cabnet, vit_l, swin_l, retfound, green, qagcn, paragraph]
    columns: &paragraph_columns [qwk, accuracy, f1_macro, specificity_macro]
    beside: [{dataset: aptos}, {dataset: ddr}]
  paragraph_table2:
    caption: Ablation of PARAGraph's components
    dataset: ddr
    rows:
      [paragraph_no_lesions, paragraph_lesions, paragraph_no_regions, paragraph_no_priors,
       paragraph_no_late_fusion, paragraph_no_global, paragraph_no_bias, paragraph]
    columns: *paragraph_columns
  screening:
    caption: Referral, calibration, and review of the least confident eyes
    dataset: mfiddr
    rows: *matched
    proposed: eyegraph
    columns:
      [referable_sensitivity, referable_specificity, log_loss, brier,
       accuracy, accuracy_review10, accuracy_review30, accuracy_review50]
    beside:
      - {dataset: ddr, rows: [paragraph]}
  missing_views:
    caption: Grading with fewer views
    dataset: mfiddr
    rows: *matched
    proposed: eyegraph
    columns: [accuracy_views1, accuracy_views2, accuracy_views3, accuracy_views4]

figures:
  mvgfdr_fig1:
    kind: bands
    caption: Frequency bands, and the multi-view methods' scores
    dataset: mfiddr
    rows: [mvcinn, etmc, lfmvdr_lesions, mvtsm_lesions, smvdr_lesions, mvgfdr]
  mvgfdr_fig3:
    kind: high_nodes
    caption: The share of each token that goes to the high nodes
    dataset: mfiddr
    rows: [mvgfdr]
  mvgfdr_fig5:
    kind: views
    caption: Photographed and generated views
    dataset: mfiddr
    beside: [mvg_ddr, mvg_ddr_label_free]
  mvgfdr_fig6:
    kind: tsne
    caption: t-SNE of the test eyes' embeddings, and sweeps of MVGFDR's settings
    dataset: mfiddr
    rows: [mvgfdr]
    # The paper gives no grids. They describe the model, and choose nothing.
    sweeps:
      - grid: {eta: [0.1, 0.3, 0.5, 0.7, 0.9], alpha: [0.1, 0.3, 0.5, 0.7, 0.9]}
        metric: accuracy
      - grid: {nodes: [8, 16, 32, 48, 64], k_theta: [0.25, 0.5, 0.625, 0.75, 0.875]}
        metric: f1_weighted
        plot: surface
  paragraph_fig2:
    kind: faithfulness
    caption: Deleting and inserting lesions
    dataset: ddr
    rows: [paragraph]
    lesions: annotated
  paragraph_fig3:
    kind: degradation
    caption: Grading with faulty masks
    dataset: ddr
    rows: [paragraph]
  paragraph_fig4:
    kind: attribution
    caption: Integrated Gradients of the correct predictions
    dataset: ddr
    rows: [paragraph]
  paragraph_fig5:
    kind: tsne
    caption: t-SNE of the test eyes' embeddings
    dataset: ddr
    rows: [swin_l, qagcn, retfound, paragraph]
