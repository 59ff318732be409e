# @package _global_
# Adapts existing weights to your own scanner and tracings.
#   octgraph train data/manifest.csv experiment=adapt output=runs/mine
defaults:
  - override /model: hybrid
  - override /augment: diseases
  - override /optimizer: muon

start: shipped # or a run's folder
augment:
  paint:
    prob: 0.7
fit:
  steps: 1500
  batch_size: 4
  check_every: 500
optimizer:
  lr: 0.002
trainer:
  precision: bf16-mixed
  gradient_clip_val: 3.0
