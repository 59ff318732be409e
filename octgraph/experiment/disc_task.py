"""Moved to `tasks.disc`."""

import sys

from octgraph.experiment.tasks import disc

sys.modules[__name__] = disc
