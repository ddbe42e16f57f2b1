# What a job asks a cluster for. A study may override any key under its own `resources:`.
# `minutes` are for one run, generator or dataset, and each retry adds as many again.
# These are generous guesses at the papers' sizes. Once `fundusgraph plan --measure` has run, the
# jobs that train or generate ask for what it measured, but for the keys that the study overrides.

# This fits a 24-hour partition. Keep it two hours below your partition's limit, as a prediction adds
# its time to its training's. Training that needs longer goes on from its checkpoint in the next job.
longest_minutes: 1320

stages:
  download: {threads: 1, memory_gb: 2, minutes: 720}
  weights: {threads: 1, memory_gb: 8, minutes: 60}
  manifest: {threads: 8, memory_gb: 16, minutes: 120}
  overlap: {threads: 1, memory_gb: 8, minutes: 15}
  split: {threads: 1, memory_gb: 4, minutes: 2}
  cache: {threads: 8, memory_gb: 8, minutes: 90}
  base: {threads: 2, memory_gb: 12, minutes: 60}
  generator: {threads: 4, memory_gb: 32, minutes: 480}
  generate: {threads: 4, memory_gb: 24, minutes: 180}
  assemble: {threads: 4, memory_gb: 4, minutes: 30}
  segmenter: {threads: 8, memory_gb: 32, minutes: 720}
  score: {threads: 4, memory_gb: 16, minutes: 30}
  findings: {threads: 8, memory_gb: 16, minutes: 240}
  predict: {threads: 4, memory_gb: 12, minutes: 20}
  explain: {threads: 4, memory_gb: 16, minutes: 90}
  ship: {threads: 4, memory_gb: 8, minutes: 60}
  doctor: {threads: 4, memory_gb: 32, minutes: 15}
  plan: {threads: 4, memory_gb: 32, minutes: 120}
  report: {threads: 1, memory_gb: 4, minutes: 15}

# For training, by the kind that a model's entry names as its `resources`.
models:
  standard: {threads: 4, memory_gb: 16, minutes: 360}
  large: {threads: 4, memory_gb: 32, minutes: 1320}
