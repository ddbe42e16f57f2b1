# Sets of view generators that a dataset can name. A study may override any key under its own
# `generators:`. docs/generation.md describes every setting.

# The MVGFDR paper's recipe, which needs a GPU. It does not name the version of Stable Diffusion,
# the size, or how pictures are sampled.
default:
  base: stable-diffusion-v1-5/stable-diffusion-v1-5
  teacher: mfiddr
  source: ddr
  size: 512
  tuning: {steps: 15000, batch_size: 4, learning_rate: 2e-6, optimiser: adamw_8bit}
  sampling: {strength: 0.8, steps: 50, guidance: 7.5}
