# Methods that train two networks on noisy labels. Both were made for single pictures, so each
# network here joins the vectors of an eye's views.

plremix:
  label: PLReMix
  resources: large
  model: fundusgraph.models.baselines.plremix:PLReMix
  version: 1
  caveat: PLReMix is a method for single pictures; each of its networks here concatenates the views.
  settings: {warm_up_epochs: 1, noisy_weight: 0, narrowing: [15, 30]}
  # The authors' recipe for Clothing1M.
  method_recipe: &two_networks
    backbone: {name: resnet50.tv_in1k}
    optimiser: sgd
    momentum: 0.9
    learning_rate: 0.004
    final_learning_rate: 0
    backbone_rate_factor: 1
    weight_decay: 0.001
    clip_norm: null
    schedule: steps
    milestones: [40, 80]
    rate_drop: 0.1
    warmup: 0
    focal_gamma: 0
    epochs: 100
    batch_size: 64
    sampling: balanced
    class_weights: equal
    mixup: 0.5
    # The strong augmentation, which stands for the authors' AutoAugment.
    augmentation:
      flip: true
      rotation: 30
      zoom: 0.2
      shift: 0.0625
      brightness: 0.4
      saturation: 0.4
      contrast: 0.4
      hue: 0.03
      tint: 0
      blur: 0.3
      noise: 0
  tiny:
    # With five grades, three candidates an eye would leave nothing to contrast.
    settings: {narrowing: []}
    recipe: &tiny
      backbone:
        name: resnet10t
        weights: random
        options: {channels: [8, 16, 16, 32], stem_width: 8}
      learning_rate: 0.03

qmix:
  label: QMix-style
  resources: large
  model: fundusgraph.models.baselines.qmix:QMix
  version: 1
  approximate: true
  caveat: QMix-style follows that paper's abstract, and takes the rest from our PLReMix.
  settings: {warm_up_epochs: 1, noisy_weight: 1, low_quality_weight: 0.1}
  method_recipe: *two_networks
  tiny:
    recipe: *tiny
