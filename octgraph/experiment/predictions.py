"""Moved to `runs.foreign`."""

import sys

from octgraph.experiment.runs import foreign

sys.modules[__name__] = foreign
