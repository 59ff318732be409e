"""What a result depends on, so that one is reused only if a rerun would give the same.

With octgraph's own models none of this needs torch, so a rerun with nothing to do is quick.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from omegaconf import DictConfig

import octgraph
from octgraph.config import MODEL_KEYS, build, settings_of
from octgraph.io.formats import files_of
from octgraph.io.manifest import Entry
from octgraph.io.provenance import digest, versions

_PACKAGE = Path(octgraph.__file__).parent


def of_method(config: DictConfig) -> str:
    """The settings, and the weights: a model's folder may have been trained again."""
    settings = settings_of(config)
    del settings["export"]  # Exports follow from a result, so they can be added to one.
    weights = [_of_models(_PACKAGE.glob("models/shipped/*"))]
    for key in MODEL_KEYS:
        texts = list(_texts(settings[key]))
        if all(text.startswith("octgraph.") for name, text in texts if name == "_target_"):
            weights.append(_of_models(Path(os.path.expanduser(text)) for _, text in texts))  # noqa: PTH111
        else:
            weights.append(_of_built(config[key]))
    return digest([settings, weights, versions("octgraph")["octgraph"]])


@cache
def of_code() -> str:
    """octgraph's own source, which in a checkout changes while the version stays."""
    return _of_files(sorted(_PACKAGE.rglob("*.py")))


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


def _texts(node: object, name: object = None) -> Iterator[tuple[object, str]]:
    """Every text in some settings, with its key."""
    if isinstance(node, str):
        yield name, node
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _texts(child, key)


def _of_models(folders: Iterable[Path]) -> str:
    """Whichever of the folders hold a saved model."""
    names = ("model.json", "weights.safetensors")
    return _of_files(folder / name for folder in sorted(folders) for name in names)


def _of_files(paths: Iterable[Path]) -> str:
    content = hashlib.sha256()
    for path in paths:
        with suppress(OSError, ValueError):  # An editor's lock file, or a text that is no path.
            content.update(path.read_bytes())
    return content.hexdigest()


def _of_built(node: DictConfig) -> str:
    """Someone else's class may take its weights from anywhere, so only building it tells."""
    import safetensors.torch
    from torch import nn

    from octgraph.models.saved import copy_of_weights

    model = build(node)
    weights = copy_of_weights(model) if isinstance(model, nn.Module) else {}
    return hashlib.sha256(safetensors.torch.save(weights)).hexdigest()
