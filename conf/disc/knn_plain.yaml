# The thesis's k-NN, which labels each A-scan alone.
defaults: [knn, _self_]
context: none
hull: false
