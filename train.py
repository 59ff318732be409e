"""The same as `octgraph train`."""

import sys

from octgraph.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
