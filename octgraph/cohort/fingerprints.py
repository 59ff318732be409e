"""What a result depends on, so that one is reused only if a rerun would give the same."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import safetensors.torch
from torch import nn

import octgraph
from octgraph.analysis import Analyser
from octgraph.io.formats import files_of
from octgraph.io.manifest import Entry
from octgraph.io.provenance import digest
from octgraph.models.saved import copy_of_weights


def of_method(analyser: Analyser) -> str:
    """The settings, and the weights: a model's folder may have been trained again."""
    models = [part for part in vars(analyser).values() if isinstance(part, nn.Module)]
    weights = [hashlib.sha256(safetensors.torch.save(copy_of_weights(each))) for each in models]
    return digest([analyser.settings, [each.hexdigest() for each in weights], version("octgraph")])


@cache
def of_code() -> str:
    """octgraph's own source, which in a checkout changes while the version stays."""
    code = hashlib.sha256()
    for path in sorted(Path(octgraph.__file__).parent.rglob("*.py")):
        with suppress(OSError):  # An editor's lock file.
            code.update(path.read_bytes())
    return code.hexdigest()


def of_input(entry: Entry, facts: Mapping[str, str]) -> str | None:
    """A scan's facts and the state of its files, unread; None if one is missing.

    The time of the last change is included because, unlike that of the content, no copy keeps it.
    """
    try:
        states = {path.name: path.stat() for path in files_of(entry.path, entry.series)}
    except OSError:
        return None
    files = {name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states.items()}
    return digest([files, entry.facts, facts])
