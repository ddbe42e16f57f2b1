# Compared methods that grade one photograph. One is trained for each view, and validation data
# picks the best. An entry that gives only a backbone is trained by the study's recipe.

inception_resnet_v2:
  label: Inception-ResNet-v2
  extends: single_view
  method_recipe:
    backbone: {name: inception_resnet_v2.tf_in1k}
  tiny:
    recipe:
      # timm's has no narrower form, so another Inception stands in.
      backbone: &tiny_inception {name: se_bn_inception, weights: random, options: {narrowing: 8}}

mobilenet_v2:
  label: MobileNetV2
  extends: single_view
  method_recipe:
    backbone: {name: mobilenetv2_100.ra_in1k}
  tiny:
    recipe:
      backbone: {name: mobilenetv2_035, weights: random, options: {depth_multiplier: 0.25}}

resnet50:
  label: ResNet-50
  extends: single_view
  method_recipe:
    backbone: {name: resnet50.a1_in1k}
  tiny:
    recipe:
      backbone:
        name: resnet50
        weights: random
        options: {layers: [1, 1, 1, 1], channels: [8, 8, 16, 16]}

resnext50:
  label: ResNeXt-50
  extends: single_view
  method_recipe:
    backbone: {name: resnext50_32x4d.tv_in1k}
  tiny:
    recipe:
      backbone:
        name: resnext50_32x4d
        weights: random
        options: &tiny_resnext
          {layers: [1, 1, 1, 1], channels: [8, 8, 16, 16], cardinality: 2, base_width: 32}

convnext_b:
  label: ConvNeXt-B
  extends: single_view
  method_recipe:
    backbone: {name: convnext_base.fb_in1k}
  tiny:
    recipe:
      backbone:
        name: convnext_base
        weights: random
        options: {depths: [1, 1, 1, 1], dims: [16, 16, 32, 32]}

swin_b:
  label: Swin-B
  extends: single_view
  method_recipe:
    backbone: {name: swin_base_patch4_window7_224.ms_in1k}
  tiny:
    recipe:
      backbone:
        name: swin_base_patch4_window7_224
        weights: random
        options: {embed_dim: 8, depths: [1, 1, 1, 1], num_heads: [1, 1, 2, 2]}

swin_l:
  label: Swin-L
  resources: large
  extends: single_view
  method_recipe:
    backbone: {name: swin_large_patch4_window7_224.ms_in22k_ft_in1k}
  tiny:
    recipe:
      backbone:
        name: swin_large_patch4_window7_224
        weights: random
        options: {embed_dim: 12, depths: [1, 1, 1, 1], num_heads: [1, 1, 2, 2]}

vit_l:
  label: ViT-L
  resources: large
  extends: single_view
  method_recipe:
    backbone: {name: vit_large_patch16_224.augreg_in21k_ft_in1k}
  tiny:
    recipe:
      backbone:
        name: vit_large_patch16_224
        weights: random
        options: &tiny_vit {embed_dim: 32, depth: 2, num_heads: 2}

densenet121:
  label: DenseNet-121
  extends: single_view
  method_recipe:
    backbone: {name: densenet121.tv_in1k}
  tiny:
    recipe:
      backbone: &tiny_densenet
        name: densenet121
        weights: random
        options: {growth_rate: 8, block_config: [2, 2, 2]}

efficientnet_b7:
  label: EfficientNet-B7
  resources: large
  extends: single_view
  method_recipe:
    backbone: {name: tf_efficientnet_b7.ra_in1k}
  tiny:
    recipe:
      backbone: {name: test_efficientnet, weights: random, options: {channel_multiplier: 0.5}}

se_bn_inception:
  label: SE-BN-Inception
  extends: single_view
  caveat: SE-BN-Inception starts from random weights, as its ImageNet weights exist only for Caffe.
  method_recipe:
    backbone: {name: se_bn_inception, weights: random}
  tiny:
    recipe:
      backbone: *tiny_inception

pvt_m:
  label: PVT-M
  extends: single_view
  method_recipe:
    backbone: {name: pvt_medium}
  tiny:
    recipe:
      backbone:
        name: pvt_medium
        weights: random
        options:
          {depths: [1, 1, 1, 1], widths: [8, 16, 16, 24], heads: [1, 2, 2, 4], drop_path_rate: 0}

pvt_l:
  label: PVT-L
  extends: single_view
  method_recipe:
    backbone: {name: pvt_large}
  tiny:
    recipe:
      backbone:
        name: pvt_large
        weights: random
        options:
          {depths: [1, 1, 2, 1], widths: [8, 16, 16, 24], heads: [1, 2, 2, 4], drop_path_rate: 0}

vim:
  label: Vim
  resources: large
  extends: single_view
  caveat: The paper does not say which size of Vim it used; this is Vim-S.
  method_recipe:
    backbone: {name: vim_small}
  tiny:
    recipe:
      backbone:
        name: vim_small
        weights: random
        options: {width: 32, depth: 2, state: 4, drop_path_rate: 0}

retfound:
  label: RETFound
  resources: large
  extends: single_view
  model: fundusgraph.models.baselines.retfound:RETFound
  label_without_weights: ViT-L, mean-pooled
  obtain_weights: >-
    Fill in the form at https://huggingface.co/YukunZhou/RETFound_mae_natureCFP, then download
    RETFound_mae_natureCFP.pth into weights/.
  method_recipe:
    backbone:
      name: retfound
      weights: weights/RETFound_mae_natureCFP.pth
      options: {drop_path_rate: 0.2}
    preparation: {size: 224}
    <<: &plain
      # Spelt out, or the study's own choices would show through.
      {focal_gamma: 0, sampling: shuffled, backbone_rate_factor: 1, clip_norm: null}
    epochs: 100
    batch_size: 16
    optimiser: adamw
    learning_rate: 3.125e-4  # 5e-3 for each 256 photographs of a batch
    final_learning_rate: 1e-6
    layer_decay: 0.65
    weight_decay: 0.05
    schedule: cosine
    warmup: 0.1
  tiny:
    recipe:
      backbone: {name: retfound, weights: random, options: *tiny_vit}
      learning_rate: 3e-3

cabnet:
  label: CABNet
  resources: large
  extends: single_view
  model: fundusgraph.models.baselines.cabnet:CABNet
  caveat: The paper does not say which backbone CABNet had; this one has DenseNet-121.
  method_recipe:
    backbone: {name: densenet121.tv_in1k}
    <<: *plain
    epochs: 71
    frozen_epochs: 1
    frozen_learning_rate: 5e-3
    batch_size: 16
    optimiser: adam
    learning_rate: 1e-4
    final_learning_rate: 0
    weight_decay: 0
    schedule: plateau
    patience: 3
    rate_drop: 0.8
    warmup: 0
  tiny:
    recipe:
      backbone: *tiny_densenet
      frozen_epochs: 0
      learning_rate: 3e-3

green:
  label: GREEN
  resources: large
  extends: single_view
  model: fundusgraph.models.baselines.green:GREEN
  method_recipe:
    # timm's form of this network has dropout unless told otherwise; GREEN has none.
    backbone: {name: legacy_seresnext50_32x4d.in1k, options: {drop_rate: 0}}
    <<: *plain
    epochs: 60
    batch_size: 128
    optimiser: sgd
    momentum: 0.9
    learning_rate: 0.02
    final_learning_rate: 1e-5
    weight_decay: 1e-4
    schedule: cosine
    warmup: 0
  tiny:
    recipe:
      backbone: {name: seresnext50_32x4d, weights: random, options: *tiny_resnext}
      learning_rate: 0.05

qagcn:
  label: QAGCN
  extends: single_view
  model: fundusgraph.models.baselines.qagcn:QAGCN
  caveat: >-
    QAGCN's grade for an eye depends on the others in its batch, so test eyes are shuffled; its
    authors' code keeps them sorted by grade.
  settings: {hidden: [512, 256]}
  method_recipe:
    backbone: {name: vit_base_patch16_224.augreg2_in21k_ft_in1k}
    preparation: {size: 224}
    <<: *plain
    class_weights: balanced
    epochs: 50
    stop_after: 15
    batch_size: 32
    # The batch is the graph, so parts of it would make another model.
    micro_batch_size: null
    optimiser: adamw
    learning_rate: 5e-5
    final_learning_rate: 1e-7
    weight_decay: 0.01
    schedule: plateau
    patience: 7
    rate_drop: 0.1
    warmup: 0
  tiny:
    settings: {hidden: [32, 16]}
    recipe:
      backbone: {name: vit_base_patch16_224, weights: random, options: *tiny_vit}
      learning_rate: 3e-3
