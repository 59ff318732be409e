# @package data
simulated:
  eye:
    _target_: octgraph.simulate.labelled.labelled_disc
    _partial_: true
    scanner: small_disc
stand_in:
  eye:
    _target_: octgraph.simulate.labelled.labelled_disc
    _partial_: true
    scanner: small_disc
