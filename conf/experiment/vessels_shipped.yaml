# @package _global_
# How the shipped vessel models are fitted, on simulated eyes alone. See docs/vessels.md.
defaults:
  - override /model: graph
cv:
  folds: 0
data:
  simulated:
    eyes: 64
fit:
  steps: 1500
