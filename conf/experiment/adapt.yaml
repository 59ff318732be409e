# @package _global_
# Adapts existing weights to your own scanner and tracings.
#   octgraph train data/manifest.csv experiment=adapt start=shipped output=runs/mine
defaults:
  - override /model: hybrid
  - override /augment: diseases
  - override /optimizer: muon

augment:
  paint:
    prob: 0.3
fit:
  steps: 2000
  batch_size: 4
  check_every: 500
optimizer:
  lr: 0.003
trainer:
  precision: bf16-mixed
  gradient_clip_val: 3.0
