"""Moved to `tasks.layers`."""

import sys

from octgraph.experiment.tasks import layers

sys.modules[__name__] = layers
