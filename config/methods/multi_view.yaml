# Methods that fuse several views inside one network. The last three can also read lesion masks.

mvcinn:
  label: MVCINN
  resources: large
  model: fundusgraph.models.baselines.mvcinn:MVCINN
  version: 1
  min_views: 2
  obtain_weights: >-
    Download Conformer_base_patch16.pth from the model zoo of github.com/pengzhiliang/Conformer,
    and set models.mvcinn.method_recipe.backbone.weights to that file.
  method_recipe:
    <<: &mvcinn_training
      optimiser: adam
      learning_rate: 1e-5
      weight_decay: 0
      schedule: restarts
      restart_epochs: 4
      warmup: 0
      focal_gamma: 2
      epochs: 50
      batch_size: 8
      # Zoom and shift stand for the authors' random resized crop.
      augmentation: &crops
        {rotation: 0, zoom: 0.25, shift: 0.1, brightness: 0, saturation: 0}
    backbone: {name: conformer_base, weights: random}
    mixup: 0.2
  tiny:
    recipe:
      <<: &tiny_training
        # The size must be a multiple of 32.
        preparation: {size: 64}
        learning_rate: 3e-3
      backbone:
        name: conformer_base
        weights: random
        options:
          {depths: [1, 1], stem_width: 8, channels: 16, width: 16, heads: 2, drop_rate: 0}

lfmvdr:
  label: LFMVDR-style (w/o lesion)
  extends: mvcinn
  model: fundusgraph.models.baselines.mvcinn:LFMVDR
  approximate: true
  settings: {lesions: false}

lfmvdr_lesions:
  label: LFMVDR-style (with lesion)
  extends: lfmvdr
  <<: &with_lesions
    settings: {lesions: true}
    segmenters: default
    lesion_masks: true
    caveat: Its lesion masks come from our segmenter, not from its authors'.

mvtsm:
  label: MVTSM-style (w/o lesion)
  model: fundusgraph.models.baselines.mvtsm:MVTSM
  version: 1
  min_views: 2
  approximate: true
  settings: {lesions: false, width: 512, depth: 2, heads: 8}
  method_recipe:
    <<: *mvcinn_training
    # timm's a1_in1k weights were made with a high rate, and hardly move at this one.
    backbone: {name: resnet50.tv_in1k}
  tiny:
    settings: {width: 16, depth: 1, heads: 2}
    recipe:
      <<: *tiny_training
      backbone:
        {name: resnet10t, weights: random, options: {channels: [8, 8, 16, 16], stem_width: 8}}

mvtsm_lesions:
  label: MVTSM-style (with lesion)
  extends: mvtsm
  <<: *with_lesions

smvdr:
  label: SMVDR (w/o prompts)
  resources: large
  model: fundusgraph.models.baselines.smvdr:SMVDR
  version: 1
  min_views: 2
  from_scratch: true
  settings: {lesions: false, expert_width: 256}
  method_recipe:
    <<: *mvcinn_training
    backbone: {name: smvdr, weights: random}
    preparation: {enhance: true}
    augmentation: {<<: *crops, flip: false}
    epochs: 100
  tiny:
    recipe:
      <<: *tiny_training
      # Nothing normalises the tokens before fusion, which makes higher rates unstable.
      learning_rate: 5e-4
      backbone:
        name: smvdr
        weights: random
        options:
          {depths: [1, 1], stem_width: 32, width: 32, heads: 2, drop_rate: 0, drop_path_rate: 0}

smvdr_lesions:
  label: SMVDR (with prompts)
  extends: smvdr
  <<: *with_lesions
