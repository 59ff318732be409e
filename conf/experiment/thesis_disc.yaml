# @package _global_
# Table 4.2 and Figure 4.6 of Lee's thesis; on 66 simulated eyes, unless a manifest is given.
#   octgraph train experiment=thesis_disc --multirun disc=knn_plain,knn_pooled,knn
defaults:
  - override /task: disc
  - override /disc: knn

final: false
tables: all
cv:
  folds: 3
data:
  stand_in:
    subjects: 66
fit: # for disc=unet
  steps: 1200
optimizer:
  lr: 0.01
