# @package _global_
# The second stage of the shipped weights, which adds real, healthy eyes.
#   octgraph train tian_healthy/manifest.csv experiment=shipped
defaults:
  - simulated

start: runs/simulated # the first stage
data:
  simulated:
    share: 0.6
fit:
  steps: 4000
optimizer:
  lr: 0.005
