# Compared methods that fuse the outputs of a stock encoder over an eye's views.

retfound_multi_view:
  label: RETFound, multi-view
  extends: retfound
  model: fundusgraph.models.baselines.retfound:MultiViewRETFound
  each_view: false
  min_views: 2
  label_without_weights: ViT-L, mean-pooled, multi-view

tmc:
  label: TMC
  model: fundusgraph.models.baselines.tmc:TMC
  version: 1
  min_views: 2
  caveat: The paper does not say which encoder TMC and ETMC had; as in their code, it is ResNet-18.
  method_recipe:
    backbone: {name: resnet18.tv_in1k}
    <<: &plain
      # Spelt out, or the study's own choices would show through.
      {focal_gamma: 0, sampling: shuffled, backbone_rate_factor: 1, frozen_stages: 0}
    epochs: 100
    stop_after: 20
    batch_size: 96
    micro_batch_size: 32
    optimiser: adam
    learning_rate: 1e-4
    final_learning_rate: 0
    weight_decay: 1e-5
    clip_norm: null
    schedule: plateau
    patience: 10
    rate_drop: 0.3
    warmup: 0
  tiny:
    recipe:
      backbone:
        name: resnet18
        weights: random
        options:
          {layers: [1, 1, 1, 1], channels: [8, 8, 16, 16], stem_type: deep, stem_width: 8}
      learning_rate: 1e-2

etmc:
  label: ETMC
  extends: tmc
  model: fundusgraph.models.baselines.tmc:ETMC

mv_hfmd:
  label: MV-HFMD
  model: fundusgraph.models.baselines.mv_hfmd:MVHFMD
  version: 1
  min_views: 2
  method_recipe:
    backbone: {name: vit_small_r26_s32_224.augreg_in21k_ft_in1k, options: {drop_rate: 0.1}}
    <<: *plain
    epochs: 50
    batch_size: 64
    optimiser: sgd
    momentum: 0.9
    learning_rate: 0.01
    final_learning_rate: 1e-6
    weight_decay: 5e-4
    clip_norm: 80
    schedule: cosine
    warmup: 0.1
  tiny:
    recipe:
      # timm's hybrids have no narrower ResNet, so a plain ViT stands in.
      backbone:
        name: vit_small_patch16_224
        weights: random
        options: {embed_dim: 32, depth: 2, num_heads: 2}
      learning_rate: 0.05
