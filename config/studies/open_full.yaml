# The open study with every ablation, and the methods that the papers compare with. It needs a GPU:
# `fundusgraph plan --study open_full --measure` says what it costs. RETFound is left out, as its
# weights are given only on request.
extends: open_resnet
title: The open study, with every ablation and compared method

recipes:
  # The usual rate for fine-tuning these. The open study's, which suits its ResNet, is three times that.
  gentle: {learning_rate: 1e-4}
  # For random weights, and for timm's a1_in1k, which were made with a high rate.
  brisk: {learning_rate: 1e-3}

models:
  convnext_b: &gentle {recipe: gentle}
  swin_b: *gentle
  swin_l: *gentle
  vit_l: *gentle
  vim: *gentle
  pvt_m: *gentle
  pvt_l: *gentle
  resnet50: &brisk {recipe: brisk}
  se_bn_inception: *brisk

tables:
  eyegraph_ablation:
    caption: Ablation of EyeGraph's components
    dataset: deepdrid
    rows: [eyegraph_no_merging, eyegraph_no_quadrants, eyegraph]
    proposed: eyegraph
    columns: &paragraph_columns [qwk, accuracy, f1_macro, specificity_macro]
  paragraph_gating:
    caption: PARAGraph without its gates
    dataset: idrid
    rows: [paragraph_no_gating, paragraph]
    columns: *paragraph_columns
  compared_on_deepdrid:
    caption: MVGFDR's compared methods, each with its own network
    heading: The best single view
    dataset: deepdrid
    rows:
      [inception_resnet_v2, mobilenet_v2, resnet50, resnext50, densenet121, se_bn_inception,
       convnext_b, swin_b, vim, pvt_m, pvt_l]
    columns: [accuracy, specificity_weighted, kappa, f1_weighted, auc_macro, qwk]
    proposed: mvgfdr
    beside:
      - heading: Both views
        dataset: deepdrid
        rows: [mvcinn, tmc, etmc, mv_hfmd, plremix, qmix, lfmvdr, mvtsm, smvdr, mvgfdr]
      - heading: With lesions
        dataset: deepdrid
        rows: [lfmvdr_lesions, mvtsm_lesions, smvdr_lesions, eyegraph]
  compared_on_idrid:
    caption: PARAGraph's compared methods, each with its own network
    dataset: idrid
    rows: [densenet121, efficientnet_b7, cabnet, vit_l, swin_l, green, qagcn, paragraph]
    columns: *paragraph_columns
