# What the paper prints and claims. docs/statistics.md describes the keys.
# We have its text and not its tables, so only the figures that the text gives are here.
name: PARAGraph
title: Pathology-Anatomy-Aware Hierarchical Graph for Diabetic Retinopathy Grading
proposed: paragraph
splits: 5
size: 1024

datasets:
  ddr:
    title: DDR
    split: {train_on: [train, valid], test_on: [test], train_fraction: 0.8}
    test_eyes: 3759
  messidor2:
    title: Messidor-2
    split: {train_on: [all], test_fraction: 0.2, by: photograph}
  aptos:
    title: APTOS
    split: {train_on: [train], test_fraction: 0.2}
    comparable: false

methods:
  # The backbone's size and the number of epochs are from the authors' code.
  paragraph: &full
    label: PARAGraph
    backbone: swin_tiny
    size: 512
    recipe: {optimiser: adamw, learning_rate: 1e-4, batch_size: 8, epochs: 50}
    segmenters: {size: 1024, datasets: [IDRiD, FGADR]}
    differences:
      - the authors' code keeps the epoch that is best on the test set
      - their lesion segmenter also learnt from DDR
      - findings are moved with the augmented picture, not segmented afresh
    settings: &settings
      width: 256
      heads: 4
      layers: 3
      dropout: 0.3
      most_lesions: 100
      lesions: true
      categories: true
      regions: true
      priors: true
      global_node: true
      late_fusion: true
      position_bias: true
      gating: true
  paragraph_no_lesions: &ablation
    <<: *full
    label: No lesion graph
    recipe: {optimiser: adamw, learning_rate: 1e-4, batch_size: 8, epochs: 30}
    settings: {<<: *settings, lesions: false}
  paragraph_no_priors: {<<: *ablation, label: No priors, settings: {<<: *settings, priors: false}}
  paragraph_no_late_fusion: {<<: *ablation, label: No late fusion, settings: {<<: *settings, late_fusion: false}}
  paragraph_no_global:
    {<<: *ablation, label: No global pathway, settings: {<<: *settings, late_fusion: false, global_node: false}}
  paragraph_no_bias: {<<: *ablation, label: No positional bias, settings: {<<: *settings, position_bias: false}}
  densenet121: {label: DenseNet-121, backbone: densenet121}
  efficientnet_b7: {label: EfficientNet-B7}
  cabnet: {label: CABNet}
  vit_l: {label: ViT-L, backbone: vit_large, size: 512}
  swin_l: {label: Swin-L, backbone: swin_large}
  retfound: {label: RETFound, size: 224}
  green: {label: GREEN}
  qagcn: {label: QAGCN, size: 224}
  runner_up:
    label: The best compared method
    best_of: &compared [densenet121, efficientnet_b7, cabnet, vit_l, swin_l, retfound, green, qagcn]

tables:
  paragraph_table1:
    title: Table I
    columns: [qwk]
    printed:
      ddr:
        retfound: [63.75]
        runner_up: [87.36]
        paragraph: [88.62]
      messidor2:
        runner_up: [87.82]
        paragraph: [88.47]
      aptos:
        runner_up: [91.53]
        paragraph: [93.85]
    notes:
      - rows: [runner_up]
        derived: true
        text: Derived from the leads that the text states. It does not name the method.
  paragraph_table2:
    title: Table II
    columns: [qwk]
    printed:
      ddr:
        paragraph_no_lesions: [87.85]
        paragraph_no_priors: [87.74]
        paragraph_no_late_fusion: [88.23]
        paragraph_no_global: [86.80]
        paragraph_no_bias: [88.29]
        paragraph: [88.62]
    notes:
      - rows: [paragraph_no_priors, paragraph_no_late_fusion, paragraph_no_global, paragraph_no_bias]
        derived: true
        text: Derived from the drops that the text states.

figures:
  paragraph_fig2:
    title: Fig. 2
    kind: faithfulness
    dataset: ddr
    row: paragraph
    lesions: annotated
    printed: {deletion_gap_auc: 0.100, deleting_top: 0.080, keeping_top: 0.015}
    # The paper does not say whether it reads the fused logits or the graph's own.
    readings:
      deletion_gap_auc: [deletion_gap_auc_fused, deletion_gap_auc_graph]
      deleting_top: [deleting_top_fused, deleting_top_graph]
      keeping_top: [keeping_top_fused, keeping_top_graph]
  paragraph_fig3:
    title: Fig. 3
    kind: degradation
    dataset: ddr
    row: paragraph
    printed: {qwk_clean: 88.7, qwk_all_missed: 59.5}

claims:
  best_on_ddr:
    text: PARAGraph has the best QWK.
    <<: &best
      table: paragraph_table1
      metric: qwk
      rivals: *compared
      stand_ins: [backbone, lesion_counts, backbone_counts]
    dataset: ddr
  best_on_messidor2:
    text: PARAGraph has the best QWK.
    <<: *best
    dataset: messidor2
  best_on_aptos:
    text: PARAGraph has the best QWK.
    <<: *best
    dataset: aptos
  accurate_on_ddr:
    text: PARAGraph has the highest accuracy.
    <<: *best
    dataset: ddr
    metric: accuracy
  accurate_on_messidor2:
    text: PARAGraph has the highest accuracy.
    <<: *best
    dataset: messidor2
    metric: accuracy
  accurate_on_aptos:
    text: PARAGraph has the highest accuracy.
    <<: *best
    dataset: aptos
    metric: accuracy
  other_graphs:
    text: A graph within the photograph beats GREEN's and QAGCN's graphs.
    <<: &table1 {table: paragraph_table1, dataset: ddr, metric: qwk}
    rivals: [green, qagcn]
  foundation_model:
    text: PARAGraph beats the foundation model RETFound.
    <<: *table1
    rivals: [retfound]
  lesion_graph:
    text: The hierarchical lesion graph helps.
    <<: &table2 {table: paragraph_table2, dataset: ddr, metric: qwk}
    rivals: [paragraph_no_lesions]
  priors:
    text: The lesions' place, type and area help as priors.
    <<: *table2
    rivals: [paragraph_no_priors]
  late_fusion:
    text: Late fusion helps.
    <<: *table2
    rivals: [paragraph_no_late_fusion]
  global_pathway:
    text: The global pathway helps.
    <<: *table2
    rivals: [paragraph_no_global]
  position_bias:
    text: The disc-anchored positional bias helps.
    <<: *table2
    rivals: [paragraph_no_bias]
  faithfulness:
    text: Predictions rest on a few important lesions.
    figure: paragraph_fig2
  robustness:
    text: Missed lesions lower QWK gradually, and mistyped or false ones hardly at all.
    figure: paragraph_fig3
  attribution:
    text: Microaneurysms lead at grade 1, haemorrhages at 2 and 3, and the global node at 0 and 4.
    figure: paragraph_fig4
  separation:
    text: The embeddings separate the grades better than Swin-L's, QAGCN's and RETFound's.
    figure: paragraph_fig5
