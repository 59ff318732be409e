# @package _global_
# Cross-validation on healthy eyes, from weights that saw no real eye.
#   octgraph train tian_healthy/manifest.csv experiment=tian_folds start=runs/simulated
defaults:
  - adapt

augment:
  paint: null # the test eyes are healthy too
  trim:
    function:
      rows: 0
cv:
  folds: 4
final: false
fit:
  steps: 800
