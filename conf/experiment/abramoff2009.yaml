# @package _global_
# The leave-four-out experiment of Abràmoff's paper; on 34 simulated eyes, unless a manifest is given.
#   octgraph train experiment=abramoff2009
defaults:
  - override /task: disc
  - override /disc: abramoff2009

final: false
cv:
  leave_out: 4
data:
  stand_in:
    subjects: 34
