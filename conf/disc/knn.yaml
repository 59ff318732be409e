# Lee's thesis: the contextual 9-k-NN with convex-hull fitting. See docs/cup.md.
_target_: octgraph.models.knn.NeighbourModel
weights: knn # fitted on simulated discs
solver: ${solver}
features: thesis # or paper, or a list of names
k: [1, 11, 21, 31, 41, 51, 61, 71, 81, 91, 101] # one, or several for each fit to choose from
select_features: true
context: pooled # none, pooled or voted
hull: true
points: 20000 # labelled A-scans that a fit keeps; null keeps all
patches: 3000 # on which a fit tries each choice; null tries all
