# The study that wrote results/ here: version 1 of the formats of segmenters, findings, analyses and
# generators. All of it is synthetic.
# Never regenerate these files: they stand for what users have stored.
splits: 1
compute: {threads: 1, device: cpu, precision: float32}
datasets:
  lesion_phantom:
    phantom: {train_patients: 4, test_patients: 2, size: 48}
  phantom:
    phantom: {train_patients: 2, test_patients: 1, size: 48}
  free: {generated: {protocol: label_free}}
segmenters:
  default:
    datasets: [lesion_phantom]
    optional_datasets: []
    least_peak: null
    lesions:
      widths: [8]
      patch: 32
      samples: 800
      recipe:
        backbone: &tiny {name: resnet10t, weights: random, options: {channels: [4, 4, 8, 8], stem_width: 4}}
        preparation: {size: 48}
        epochs: 1
        learning_rate: 5e-2
    disc: null
    fovea: null
generators:
  default:
    base: tiny
    teacher: phantom
    source: lesion_phantom
    size: 32
    pretraining: {autoencoder_steps: 60, steps: 20}
    tuning: {steps: 5, batch_size: 1, optimiser: adamw, learning_rate: 0.1, lora_rank: 2}
    sampling: {steps: 3, guidance: 1, shards: 1}
models:
  paragraph: {settings: {width: 8, heads: 2, layers: 1}}
recipes:
  default: {backbone: *tiny, preparation: {size: 32}, epochs: 12, batch_size: 4, learning_rate: 1e-2, select_by: specificity_macro}
tables:
  main: {dataset: lesion_phantom, rows: [paragraph], columns: [accuracy]}
figures:
  faulty: {kind: degradation, dataset: lesion_phantom, rows: [paragraph]}
  views: {kind: views, dataset: free}
