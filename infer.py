"""`python infer.py ...` is `octgraph infer ...`."""

import sys

from octgraph.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["infer", *sys.argv[1:]]))
