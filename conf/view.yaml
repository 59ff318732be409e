inputs: [] # the results, then anything to compare them with
port: 0 # 0 is any free port
scans: null # the scans' folder, if they have moved since infer
export: null # a folder: write the corrected scans there as a data set, and serve nothing
