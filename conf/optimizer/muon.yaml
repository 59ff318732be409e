# Reaches a given loss in fewer steps than AdamW on small convolutional networks.
_target_: octgraph.models.muon.Muon
_partial_: true
lr: 0.01
weight_decay: 0.03
