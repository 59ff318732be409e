# @package data
simulated:
  eye:
    _target_: octgraph.simulate.labelled.labelled_disc
    _partial_: true
    scanner: null # a light Cirrus; or a name, such as cirrus
stand_in:
  eye:
    _target_: octgraph.simulate.labelled.labelled_disc
    _partial_: true
    scanner: null # a light Cirrus; or a name, such as cirrus
