# @package _global_
# The disc models that ship. They see only simulated eyes, and none that an experiment tests on.
#   octgraph train experiment=shipped_disc --multirun disc=knn,abramoff2009,unet output=runs/discs
defaults:
  - override /task: disc
  - override /disc: knn

cv:
  folds: 0
data:
  simulated:
    eyes: 80
fit: # for disc=unet
  steps: 1200
optimizer:
  lr: 0.01
