# Model variants that a table row can name. A study may override any key under its own `models:`.
# Raise `version` when a change to a model's code should retrain it.

single_view:
  label: Best single view
  model: fundusgraph.models.baselines.single_view:SingleView
  version: 1
  each_view: true

view_concat:
  label: View concatenation
  model: fundusgraph.models.baselines.view_concat:ViewConcat
  version: 1

mvgfdr:
  label: MVGFDR
  model: fundusgraph.models.mvgfdr:MVGFDR
  version: 1
  min_views: 2
  settings:
    nodes: 32
    k_theta: 0.75
    node_selection: true
    reprojection: shared
    reconstructor: cvr
    eta: 0.5
    alpha: 0.3
    reconstructor_width: 64
    reconstructor_depth: 2
    reconstructor_heads: 4

mvgfdr_gcr:
  label: MVGFDR (GCR)
  extends: mvgfdr
  settings: {reconstructor: gcr}

# The ablations of the paper's Table VII.
mvgfdr_no1:
  label: MVGFDR No.1
  extends: mvgfdr
  settings: {node_selection: false, reconstructor: none}

mvgfdr_no2:
  label: MVGFDR No.2
  extends: mvgfdr
  settings: {reconstructor: none}

mvgfdr_no3:
  label: MVGFDR No.3
  extends: mvgfdr
  settings: {node_selection: false}
