# @package _global_
# Adapts the shipped weights to five eyes with diabetic oedema, and tests on the five others.
#   octgraph train duke_dme/manifest.csv experiment=duke_split
defaults:
  - adapt

cv:
  test: [duke6, duke7, duke8, duke9, duke10]
final: false
pictures: 0
