# The thesis's 9-k-NN, before convex-hull fitting.
defaults: [knn, _self_]
hull: false
