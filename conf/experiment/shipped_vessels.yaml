# @package _global_
# The vessel models that ship. They see only simulated eyes, and none that an experiment tests on.
#   octgraph train experiment=shipped_vessels --multirun vessels=classifier,lee2009,unet
defaults:
  - override /task: vessels
  - override /vessels: classifier
  - override /model: graph

cv:
  folds: 0
data:
  simulated:
    eyes: 64
fit: # for vessels=unet
  steps: 800
optimizer:
  lr: 0.01
