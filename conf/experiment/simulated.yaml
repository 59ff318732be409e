# @package _global_
# The first stage of the shipped weights. It sees no real eye, so any experiment may start from it.
#   octgraph train experiment=simulated output=runs/simulated
defaults:
  - override /model: hybrid
  - override /augment: diseases
  - override /optimizer: muon

cv:
  folds: 0
data:
  simulated:
    eyes: 2000
fit:
  steps: 12000
  batch_size: 4
  check_every: 500
schedule:
  warmup_steps: 100
trainer:
  precision: bf16-mixed
  gradient_clip_val: 3.0
