# The paper of Abràmoff and others: a vote of nine 7-NN classifications. See docs/cup.md.
defaults: [knn, _self_]
weights: abramoff2009 # fitted on simulated discs
features: paper
k: 7
select_features: false
context: voted
hull: false
