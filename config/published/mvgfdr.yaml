# What the paper prints and claims. docs/statistics.md describes the keys.
# Gains in its text, such as 11.48%, are relative ones worked out from these tables.
name: MVGFDR
title: Learning to Fuse and Reconstruct Multi-View Graphs for Diabetic Retinopathy Grading
proposed: mvgfdr
splits: 1
size: 224

datasets:
  mfiddr:
    title: MFIDDR
    split: &official {train_on: [train], test_on: [test]}
    test_eyes: 2151
  drtid: {title: DRTiD, split: *official}
  chexpert: {title: CheXpert, kind: other, comparable: false}
  mvg_ddr: {title: MVG-DDR, kind: generated}

methods:
  # The paper does not say which size of PVT.
  mvgfdr: &full
    label: MVGFDR
    backbone: pvt_medium
    recipe: {optimiser: adam, learning_rate: 1e-5, batch_size: 40, epochs: 100}
    differences:
      - sigma is learnt, where the paper estimates it from the dataset
    settings: &settings
      {nodes: 32, k_theta: 0.75, eta: 0.5, alpha: 0.3, node_selection: true, reconstructor: cvr, reprojection: shared}
  mvgfdr_gcr: {<<: *full, label: MVGFDR (CGR), settings: {<<: *settings, reconstructor: gcr}}
  mvgfdr_no1: {<<: *full, label: No.1, settings: {<<: *settings, node_selection: false, reconstructor: none}}
  mvgfdr_no2: {<<: *full, label: No.2, settings: {<<: *settings, reconstructor: none}}
  mvgfdr_no3: {<<: *full, label: No.3, settings: {<<: *settings, node_selection: false}}
  inception_resnet_v2: {label: Inception-ResNet-v2, backbone: inception_resnet_v2}
  mobilenet_v2: {label: MobileNetV2, backbone: mobilenetv2}
  resnet50: {label: ResNet-50, backbone: resnet50}
  resnext50: {label: ResNeXt-50, backbone: resnext50_32x4d}
  convnext_b: {label: ConvNeXt-B, backbone: convnext_base}
  swin_b: {label: Swin-B, backbone: swin_base}
  densenet121: {label: DenseNet-121, backbone: densenet121}
  se_bn_inception: {label: SE-BN-Inception}
  vim: {label: Vim, backbone: vim}
  pvt_m: {label: PVT-M, backbone: pvt_medium}
  pvt_l: {label: PVT-L, backbone: pvt_large}
  retfound: {label: RETFound}
  retfound_multi_view: {label: "RETFound, multi-view"}
  mvcinn: {label: MVCINN}
  tmc: {label: TMC}
  etmc: {label: ETMC}
  mv_hfmd: {label: MV-HFMD}
  plremix: {label: PLReMix}
  qmix: {label: QMix}
  lfmvdr: {label: LFMVDR without lesions}
  lfmvdr_lesions: {label: LFMVDR with lesions}
  mvtsm: {label: MVTSM without lesions}
  mvtsm_lesions: {label: MVTSM with lesions}
  smvdr: {label: SMVDR without prompts}
  smvdr_lesions: {label: SMVDR with prompts}

tables:
  mvgfdr_table1:
    title: Table I
    columns: &by_grade
      [precision_0, sensitivity_0, f1_0, precision_1, sensitivity_1, f1_1, precision_2, sensitivity_2, f1_2,
       precision_3, sensitivity_3, f1_3, precision_4, sensitivity_4, f1_4]
    printed:
      mfiddr:
        inception_resnet_v2: [74.83, 97.15, 84.54, 46.28, 12.53, 19.72, 48.98, 39.34, 43.64, 63.38, 60.81, 62.07, 66.67, 15.38, 25.00]
        mobilenet_v2: [76.60, 96.70, 85.49, 48.55, 14.99, 22.91, 56.85, 45.36, 50.46, 64.16, 75.00, 69.16, 60.00, 15.38, 24.49]
        resnet50: [79.38, 94.68, 86.36, 48.34, 22.82, 31.00, 51.48, 47.54, 49.43, 62.94, 72.30, 67.30, 70.00, 17.95, 28.57]
        resnext50: [79.51, 95.13, 86.62, 46.64, 27.96, 34.97, 55.04, 38.80, 45.51, 71.23, 70.27, 70.75, 75.00, 23.08, 35.29]
        convnext_b: [82.62, 95.13, 88.43, 57.14, 34.00, 42.64, 55.83, 49.73, 52.60, 64.57, 76.35, 69.97, 81.82, 23.08, 36.00]
        swin_b: [81.03, 95.43, 87.64, 54.36, 29.31, 38.08, 54.02, 51.37, 52.66, 68.87, 70.27, 69.57, 92.86, 33.33, 49.06]
        vim: [85.34, 95.13, 89.97, 60.89, 48.77, 54.16, 45.68, 40.44, 42.90, 66.20, 63.51, 64.83, 98.90, 5.13, 9.76]
        pvt_m: [80.72, 97.90, 88.48, 54.24, 28.64, 37.48, 50.54, 51.37, 50.95, 72.28, 49.32, 58.63, 70.00, 17.95, 28.57]
        pvt_l: [81.90, 98.73, 89.53, 64.76, 32.89, 43.62, 66.41, 46.45, 54.66, 69.70, 62.16, 65.71, 50.00, 71.79, 58.95]
        retfound: [77.90, 95.65, 85.87, 49.65, 15.66, 23.81, 44.44, 52.46, 48.12, 64.54, 61.49, 62.98, 73.33, 28.21, 40.74]
        mvgfdr: [94.13, 93.52, 93.81, 73.70, 71.17, 72.41, 67.94, 72.03, 69.91, 74.13, 75.70, 74.92, 88.89, 55.12, 68.07]
    notes:
      - &fractional
        rows: [mvgfdr]
        columns: [sensitivity_4]
        text: No count out of the test set's 39 eyes of grade 4 gives 55.12%.
  mvgfdr_table2:
    title: Table II
    columns: &overall [accuracy, specificity_weighted, kappa, f1_weighted, auc_macro]
    printed:
      mfiddr:
        inception_resnet_v2: [70.66, 67.13, 38.69, 65.43, 85.55]
        mobilenet_v2: [72.38, 68.73, 43.61, 67.28, 86.88]
        resnet50: [73.22, 73.20, 45.29, 69.35, 86.76]
        resnext50: [73.36, 73.04, 47.15, 70.37, 88.22]
        convnext_b: [75.96, 77.81, 53.72, 73.65, 89.77]
        swin_b: [75.08, 75.53, 51.32, 72.42, 88.83]
        vim: [77.03, 81.20, 56.31, 75.34, 90.67]
        pvt_m: [74.11, 78.56, 50.49, 71.45, 89.31]
        pvt_l: [75.31, 80.39, 57.29, 73.89, 90.38]
        retfound: [71.78, 70.96, 43.67, 67.37, 86.10]
        mvgfdr_gcr: [84.52, 91.82, 72.46, 84.31, 95.42]
        mvgfdr: [85.87, 93.00, 73.14, 84.49, 96.17]
    notes:
      - &own_accuracy
        rows: [mvgfdr]
        columns: [accuracy]
        text: MVGFDR's sensitivities in Tables I and III make an accuracy of 85.12, not 85.87.
      - rows: [resnet50, pvt_m, pvt_l]
        columns: [accuracy]
        text: >-
          The sensitivities in Table I make accuracies of 72.81 for ResNet-50, 74.76 for PVT-M and
          77.60 for PVT-L.
  mvgfdr_table3:
    title: Table III
    columns: *by_grade
    printed:
      mfiddr:
        retfound_multi_view: [80.11, 96.33, 87.47, 50.20, 27.96, 35.92, 54.41, 40.44, 46.39, 65.79, 67.57, 66.67, 90.00, 23.08, 36.73]
        mvcinn: [86.71, 96.33, 91.26, 68.25, 48.10, 56.43, 57.44, 61.20, 59.26, 70.00, 66.22, 68.06, 68.42, 33.33, 44.83]
        etmc: [86.79, 97.53, 91.82, 73.26, 56.38, 63.72, 66.41, 47.54, 55.41, 64.41, 77.03, 70.15, 0.12, 90.15, 0.87]
        lfmvdr_lesions: [89.69, 95.20, 92.36, 69.53, 63.31, 66.28, 62.05, 56.28, 59.03, 69.48, 72.30, 70.86, 54.55, 61.54, 57.83]
        mvtsm_lesions: [89.23, 95.65, 92.33, 73.86, 54.36, 62.63, 61.08, 67.76, 64.25, 72.67, 73.65, 73.15, 64.10, 64.10, 64.10]
        smvdr_lesions: [93.48, 93.55, 93.52, 71.15, 72.26, 71.70, 60.00, 60.66, 60.33, 69.41, 79.73, 74.21, 99.99, 17.95, 30.43]
        mvgfdr: [94.13, 93.52, 93.81, 73.70, 71.17, 72.41, 67.94, 72.03, 69.91, 74.13, 75.70, 74.92, 88.89, 55.12, 68.07]
    notes:
      - *fractional
      - rows: [etmc]
        columns: [precision_4, sensitivity_4, f1_4]
        text: A precision of 0.12 and a sensitivity of 90.15 make an F1 of 0.24, not 0.87.
  mvgfdr_table4:
    title: Table IV
    columns: *overall
    printed:
      mfiddr:
        retfound_multi_view: [74.06, 73.83, 48.44, 70.91, 89.04]
        mvcinn: [80.10, 83.32, 62.45, 78.86, 91.07]
        etmc: [81.54, 83.44, 64.76, 79.74, 93.53]
        lfmvdr: [80.38, 85.90, 64.04, 79.39, null]
        mvtsm: [71.73, 82.76, null, 70.93, null]
        smvdr: [81.64, 89.92, 66.94, 81.38, null]
        lfmvdr_lesions: [82.15, 86.97, 66.99, 81.26, 94.81]
        mvtsm_lesions: [82.61, 86.77, 67.97, 81.94, 92.24]
        smvdr_lesions: [84.01, 91.30, 71.36, 83.69, 95.58]
        mvgfdr_gcr: [84.52, 91.82, 72.46, 84.31, 95.42]
        mvgfdr: [85.87, 93.00, 73.14, 84.49, 96.17]
    notes:
      - *own_accuracy
      - rows: [lfmvdr_lesions]
        columns: [accuracy]
        text: LFMVDR's sensitivities in Table III make an accuracy of 83.08, not 82.15.
  mvgfdr_table5:
    title: Table V
    columns: [accuracy, specificity_weighted, kappa, f1_weighted]
    readings: &either_kappa {kappa: [kappa, qwk]}
    printed:
      drtid:
        mvcinn: [85.87, 85.08, 74.14, 84.28]
        plremix: [87.94, 88.93, 76.70, 87.64]
        qmix: [89.29, 91.15, 80.80, 88.31]
        mvgfdr: [92.68, 92.74, 83.99, 90.71]
      chexpert:
        mvcinn: [73.04, 79.61, 56.90, 71.73]
        tmc: [68.62, 73.53, 51.65, 66.46]
        mv_hfmd: [71.55, 79.03, 55.17, 70.29]
        mvgfdr: [76.10, 82.91, 61.25, 74.61]
    notes:
      - dataset: drtid
        columns: [accuracy]
        text: No count out of DRTiD's 550 official test eyes gives any of these accuracies.
      - dataset: drtid
        columns: [kappa]
        text: >-
          These cannot be unweighted kappas on the official test set, where an accuracy of 92.68
          needs at least 88.55. Both of our kappas stand beside them.
  mvgfdr_table6:
    title: Table VI
    columns: &with_precision [accuracy, precision_weighted, specificity_weighted, kappa, f1_weighted]
    readings: *either_kappa
    printed:
      mvg_ddr:
        resnet50: [76.59, 74.63, 78.80, 65.00, 74.12]
        densenet121: [73.57, 71.85, 72.58, 60.53, 69.54]
        se_bn_inception: [76.39, 74.83, 80.94, 64.72, 74.62]
        swin_b: [78.75, 77.09, 79.17, 68.88, 76.47]
        pvt_m: [79.08, 77.72, 78.52, 69.08, 76.62]
        pvt_l: [80.85, 79.74, 81.96, 73.43, 79.25]
        retfound: [80.10, 79.06, 83.90, 72.99, 79.15]
        vim: [81.92, 80.49, 82.81, 74.95, 80.27]
        retfound_multi_view: [82.52, 80.74, 85.11, 76.39, 80.86]
        mvcinn: [83.45, 81.86, 85.59, 78.21, 82.02]
        etmc: [81.82, 80.39, 82.59, 74.73, 80.15]
        mvgfdr: [84.87, 83.13, 86.78, 79.70, 83.52]
    notes:
      - columns: [kappa]
        text: >-
          These cannot be unweighted kappas on DDR's official test set, where an accuracy of 84.87
          allows at most 77.96. Both of our kappas stand beside them.
  mvgfdr_table7:
    title: Table VII
    columns: *with_precision
    printed:
      mfiddr:
        mvgfdr_no1: [79.96, 78.63, 80.17, 61.28, 77.91]
        mvgfdr_no2: [81.10, 79.87, 81.93, 63.52, 78.76]
        mvgfdr_no3: [82.52, 80.74, 85.11, 67.39, 80.86]
        mvgfdr: [85.87, 85.13, 93.00, 73.14, 84.49]
    notes:
      - *own_accuracy
      - rows: [mvgfdr_no3]
        columns: [accuracy, precision_weighted, specificity_weighted, f1_weighted]
        text: These four repeat multi-view RETFound's figures in Table VI, on another dataset.

claims:
  multi_view:
    text: Multi-view grading beats the best single view.
    table: mvgfdr_table2
    dataset: mfiddr
    metric: accuracy
    rivals: [inception_resnet_v2, mobilenet_v2, resnet50, resnext50, convnext_b, swin_b, vim, pvt_m, pvt_l, retfound]
    stand_ins: [single_view]
  end_to_end:
    text: MVGFDR beats the other end-to-end multi-view methods.
    <<: &table4 {table: mvgfdr_table4, dataset: mfiddr, metric: accuracy}
    rivals: [retfound_multi_view, mvcinn, etmc, lfmvdr, mvtsm, smvdr]
    stand_ins: [view_concat, mvgfdr_no_fusion]
  expert_guided:
    text: MVGFDR beats methods that are given lesions or prompts.
    <<: *table4
    rivals: [lfmvdr_lesions, mvtsm_lesions, smvdr_lesions]
  reconstructor:
    text: The transformer reconstructor beats the graph-convolutional one.
    <<: *table4
    rivals: [mvgfdr_gcr]
  two_fields:
    text: MVGFDR also leads on two-field photographs.
    table: mvgfdr_table5
    dataset: drtid
    metric: accuracy
    rivals: [mvcinn, plremix, qmix]
  chest:
    text: MVGFDR also leads on chest radiographs.
    table: mvgfdr_table5
    dataset: chexpert
    metric: accuracy
    rivals: [mvcinn, tmc, mv_hfmd]
  generated_views:
    text: MVGFDR also grades best from generated views.
    table: mvgfdr_table6
    dataset: mvg_ddr
    metric: accuracy
    rivals:
      [resnet50, densenet121, se_bn_inception, swin_b, pvt_m, pvt_l, retfound, vim, retfound_multi_view, mvcinn, etmc]
  each_component:
    text: Each component helps.
    <<: &table7 {table: mvgfdr_table7, dataset: mfiddr, metric: accuracy}
    rivals: [mvgfdr_no1, mvgfdr_no2, mvgfdr_no3]
  reconstruction:
    text: Masked cross-view reconstruction helps.
    <<: *table7
    rivals: [mvgfdr_no2]
  node_selection:
    text: Selecting nodes by frequency helps.
    <<: *table7
    rivals: [mvgfdr_no3]
  separation:
    text: The embeddings separate the grades.
    figure: mvgfdr_fig6
  hyper_parameters:
    text: No other masking rate, loss weight, number of nodes or threshold does better.
    figure: mvgfdr_fig6
