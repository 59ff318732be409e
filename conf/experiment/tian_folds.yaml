# @package _global_
# Cross-validation on healthy eyes, from weights that saw no real eye.
#   octgraph train tian_healthy/manifest.csv experiment=tian_folds
defaults:
  - adapt

start: runs/simulated # from experiment=simulated
cv:
  folds: 4
final: false
# Five eyes are soon learned by heart, so the fit is short and gentle.
fit:
  steps: 200
optimizer:
  lr: 0.0005
