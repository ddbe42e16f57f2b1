# Model variants that a table row can name. A study may override any key under its own `models:`.
# A shipped model is retrained when its `version` rises, and your own also when its code changes.

single_view:
  label: Best single view
  model: fundusgraph.models.baselines.single_view:SingleView
  version: 1
  each_view: true

backbone:
  label: Backbone alone
  model: fundusgraph.models.baselines.single_view:SingleView
  version: 1

view_concat:
  label: View concatenation
  model: fundusgraph.models.baselines.view_concat:ViewConcat
  version: 1

mvgfdr:
  label: MVGFDR
  model: fundusgraph.models.mvgfdr:MVGFDR
  version: 2
  min_views: 2
  settings:
    nodes: 32
    k_theta: 0.75
    standardise: true
    rescale: true
    node_selection: true
    reprojection: shared
    reconstructor: cvr
    eta: 0.5
    alpha: 0.3
    reconstructor_width: 128
    reconstructor_depth: 2
    reconstructor_heads: 4

mvgfdr_gcr:
  label: MVGFDR (GCR)
  extends: mvgfdr
  settings: {reconstructor: gcr}

# A control that the paper lacks.
mvgfdr_no_fusion:
  label: MVGFDR's head, no fusion
  extends: mvgfdr
  settings: {fusion: false}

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

paragraph:
  label: PARAGraph
  model: fundusgraph.models.paragraph:PARAGraph
  version: 2
  segmenters: default
  settings:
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
    amounts: true

# The ablations of the paper's Table II. The last is in the authors' README only.
paragraph_no_lesions:
  label: PARAGraph, no lesion graph
  extends: paragraph
  settings: {lesions: false}

paragraph_lesions:
  label: PARAGraph, lesion nodes only
  extends: paragraph
  settings: {categories: false, regions: false}

paragraph_no_regions:
  label: PARAGraph, no regions
  extends: paragraph
  settings: {regions: false}

paragraph_no_priors:
  label: PARAGraph, no priors
  extends: paragraph
  settings: {priors: false}

paragraph_no_late_fusion:
  label: PARAGraph, no late fusion
  extends: paragraph
  settings: {late_fusion: false}

paragraph_no_global:
  label: PARAGraph, no global pathway
  extends: paragraph
  settings: {late_fusion: false, global_node: false}

paragraph_no_bias:
  label: PARAGraph, no positional bias
  extends: paragraph
  settings: {position_bias: false}

paragraph_no_gating:
  label: PARAGraph, no gating
  extends: paragraph
  settings: {gating: false}

# Controls for the lesion graphs, which the paper lacks.
backbone_counts:
  label: Backbone and lesion counts
  model: fundusgraph.models.baselines.lesion_counts:LesionCounts
  version: 1
  segmenters: default
  settings: {backbone: true}

lesion_counts:
  label: Lesion counts alone
  extends: backbone_counts
  settings: {backbone: false}
  caveat: It reads no picture, so its backbone and size play no part.
  # It has a dozen weights.
  method_recipe:
    preparation: {size: 32, enhance: false, normalise: false}
    frozen_epochs: 0
    layer_decay: 1
    learning_rate: 3e-2
    weight_decay: 0

# Ours: the model that comes with the package, which `start_from: ready` fine-tunes.
patch_grader:
  label: Patch grader (ours)
  model: fundusgraph.models.patch_grader:PatchGrader
  version: 1
  settings: {layers: [5, 8], heads: 2, width: 32, signs: 8, dropout: 0.1}
  method_recipe:
    backbone: {name: vit_small_patch14_dinov2.lvd142m, weights: pretrained}
    preparation: {size: 518, enhance: false, normalise: true}
    augmentation:
      {rotation: 180, zoom: 0.1, shift: 0, brightness: 0.15, saturation: 0.3, contrast: 0.35, tint: 0.08,
       blur: 0.15, noise: 0.025, compression: 0.35}
    cached_copies: 0
    loss: ordinal
    # Fitted cut points can lie close together, and then do not survive another camera.
    decision: rounded
    epochs: 8
    batch_size: 8
    learning_rate: 3e-3
    warmup: 0.1
    clip_norm: 2
    view_dropout: 0.5

# Ours, and in neither paper.
eyegraph:
  label: EyeGraph (ours)
  model: fundusgraph.models.eyegraph:EyeGraph
  version: 2
  min_views: 2
  segmenters: default
  # Views that were turned and zoomed apart could not lend each other a direction or a scale.
  method_recipe: {augmentation: {one_warp: true}}
  settings:
    width: 256
    heads: 4
    layers: 3
    dropout: 0.3
    most_lesions: 100
    merging: true
    quadrants: true
    amounts: true

eyegraph_no_merging:
  label: EyeGraph (ours), no merging
  extends: eyegraph
  settings: {merging: false}

eyegraph_no_quadrants:
  label: EyeGraph (ours), no counts
  extends: eyegraph
  settings: {quadrants: false, amounts: false}
