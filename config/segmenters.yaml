# Sets of frozen segmenters that a model can name. A study may override any key under its own
# `segmenters:`. docs/segmentation.md describes every setting.

# Those that come with the package, and need no training. The study `ready` has made them.
ready:
  least_peak: 0.99
  lesions: {weights: ready}
  disc: {weights: ready}
  fovea: {weights: ready}

# Small enough to train on two CPU cores.
default:
  datasets: [idrid]
  optional_datasets: [fgadr]
  # Trained on patches near lesions, the network finds too many.
  least_peak: 0.8
  lesions:
    widths: [64, 48, 32]
    patch: 160
    samples: 4000
    recipe:
      preparation: {size: 1024}
      augmentation:
        {rotation: 180, zoom: 0.25, brightness: 0.35, saturation: 0.3, tint: 0.25, blur: 0.25, noise: 0.025}
      epochs: 10
      batch_size: 10
      learning_rate: 2e-3
      warmup: 0.05
      clip_norm: 1
  disc:
    widths: [48, 32, 16]
    centres: true
    samples: 800
    recipe: &landmark
      preparation: {size: 256}
      augmentation:
        rotation: 180
        zoom: 0.35
        shift: 0.6
        brightness: 0.5
        saturation: 0.4
        tint: 0.3
        blur: 0.2
        noise: 0.03
      epochs: 4
      batch_size: 8
      learning_rate: 2e-3
      warmup: 0.1
      clip_norm: 1
  fovea:
    widths: [64, 48, 32, 16]
    sigma: 30
    samples: 1500
    recipe:
      <<: *landmark
      preparation: {size: 192}

# The networks and recipes of PARAGraph's authors, which need a GPU.
paper:
  datasets: [idrid]
  optional_datasets: [fgadr]
  lesions:
    <<: &network {decoder: paper, widths: [256, 128, 64, 32], even_lighting: false}
    loss: focal_dice
    recipe:
      backbone: {name: swin_tiny_patch4_window7_224.ms_in1k}
      preparation: {size: 1024}
      augmentation:
        {rotation: 180, zoom: 0.2, shift: 0.1, contrast: 0.2, saturation: 0.2, hue: 0.1, blur: 0.3, noise: 0.03}
      epochs: 200
      batch_size: 24
      micro_batch_size: 6
      learning_rate: 2e-4
      weight_decay: 1e-4
      warmup: 0.1
      clip_norm: 1
  disc:
    <<: *network
    recipe: &paper_landmark
      backbone: {name: resnet50.a1_in1k}
      preparation: {size: 1024}
      # The authors shift by 0.1, which never puts a landmark out of view.
      augmentation: {rotation: 180, zoom: 0.15, shift: 0.6, brightness: 0, saturation: 0}
      epochs: 100
      batch_size: 4
      learning_rate: 1e-4
      weight_decay: 0.1
      warmup: 0
      clip_norm: 1
  fovea:
    <<: *network
    loss: bce_mse
    encoder_of_disc: true
    recipe:
      <<: *paper_landmark
      augmentation: {rotation: 30, zoom: 0.15, shift: 0.6, brightness: 0, saturation: 0}
      epochs: 50
      weight_decay: 0.01
