# Each paper's main comparison and its ablation: a quarter of the paper study's runs, and no
# generated views. Its runs have the paper study's ids, so that study need not train them again.
extends: paper
title: The papers' main comparisons and ablations

tables:
  # Without our own rows at 512 px, which are in neither paper.
  mvgfdr_table4:
    beside:
      - {heading: With lesion masks, dataset: mfiddr, rows: [lfmvdr_lesions, mvtsm_lesions, smvdr_lesions]}
      - {heading: Proposed, dataset: mfiddr, rows: [mvgfdr_gcr, mvgfdr]}
      - {heading: "Our control: the same head without fusion", dataset: mfiddr, rows: [mvgfdr_no_fusion]}
  # mvgfdr_table7, paragraph_table1 and paragraph_table2 stay as they are.
  mvgfdr_table1: null
  mvgfdr_table2: null
  mvgfdr_table3: null
  mvgfdr_table5: null
  mvgfdr_table6: null
  screening: null
  missing_views: null

figures:
  mvgfdr_fig1: null
  mvgfdr_fig3: null
  mvgfdr_fig5: null
  mvgfdr_fig6: null
  paragraph_fig2: null
  paragraph_fig3: null
  paragraph_fig4: null
  paragraph_fig5: null
