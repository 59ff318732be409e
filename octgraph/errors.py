"""Faults that a user can mend. Commands print their message, without a traceback."""


class OctgraphError(Exception):
    """The base of every error that octgraph raises on purpose."""


class InputError(OctgraphError, ValueError):
    """A file or an array cannot be used. The message names it and the cause."""


class SettingError(OctgraphError, ValueError):
    """A setting is unknown or has a value that cannot work."""


class NoRetinaError(InputError):
    """The image shows no retina."""


class NoMatchError(InputError):
    """Two views do not show the same part of one eye clearly enough to be registered."""


class InfeasibleError(OctgraphError, ValueError):
    """No heights satisfy all the limits of a graph problem."""


class TooLargeError(OctgraphError, MemoryError):
    """The job would not fit in memory, and was refused before it began."""


class ConflictError(OctgraphError):
    """Saving would overwrite work that was saved from elsewhere, so nothing was written."""
