_target_: octgraph.models.bmo.BmoModel
solver: ${solver}
plane_um: 150 # how far above Bruch's membrane opening the cup begins
