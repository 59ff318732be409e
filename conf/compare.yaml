inputs: [] # folders of runs or sweeps
output: comparison
by: null # a column of the manifest, or fold
names: null # what the tables call the runs, in their order
