"""Keys for the cache that change whenever the settings or the code behind an entry do."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hydra.utils import get_object
from omegaconf import DictConfig

from octgraph.experiment.settings import plain
from octgraph.io.provenance import digest, versions


def recipe_of(node: DictConfig) -> object:
    """All that a built object depends on: its settings, and the code that they name."""
    settings = plain(node)
    return settings, code_digest(*(get_object(name).__module__ for name in _targets(settings)))


def code_digest(*modules: str) -> str:
    """A name for the code of these modules, and of the modules they import in turn.

    It follows imports into octgraph and into a user's own code. Libraries count by version.
    """
    own = {name.partition(".")[0] for name in (*modules, "octgraph")}
    roots = sorted({root for package in own for root in _roots(package)})
    libraries = Path(sysconfig.get_path("purelib"))
    code: dict[str, str] = {}
    waiting, seen = set(modules), set[str]()
    while waiting:
        seen.add(name := waiting.pop())
        is_own = name.partition(".")[0] in own
        stems = [root.joinpath(*name.split(".")) for root in roots if is_own or root != libraries]
        paths = (path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py"))
        if path := next(filter(Path.is_file, paths), None):
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            code[name], imported = _parse(path.read_bytes(), package)
            waiting |= set(imported) - seen
    return digest([code, versions("numpy", "scipy", "torch")])


def _roots(package: str) -> list[Path]:
    """The folders that a top-level package or module was imported from."""
    module = sys.modules.get(package)
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    return [Path(place).parent for place in places if place]


@cache
def _parse(source: bytes, package: str) -> tuple[str, tuple[str, ...]]:
    tree = ast.parse(source)
    return digest(ast.dump(tree)), tuple(_imports(tree, package))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, (parent, node.module)))
            yield from filter(None, [module])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _targets(node: object) -> Iterator[str]:
    if isinstance(node, dict) and "_target_" in node:
        yield node["_target_"]
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _targets(child)
