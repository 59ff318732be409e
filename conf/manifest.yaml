inputs: [] # one folder of scans
output: null # manifest.csv in that folder
