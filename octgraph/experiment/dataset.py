"""Moved to `data.cases`."""

import sys

from octgraph.experiment.data import cases

sys.modules[__name__] = cases
