"""Tensors kept on disk under a key of all that made them, so that they are never stale."""

import ast
import hashlib
import json
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from octgraph.io.atomic import replacing


@dataclass(frozen=True)
class Cache:
    """A folder of safetensors files that any number of runs may share, also at once."""

    folder: Path

    def file(self, key: object, compute: Callable[[], Mapping[str, Tensor]]) -> Path:
        """The file with the tensors for `key`, which are computed if they are not there whole."""
        path = self.folder / f"{digest(key)}.safetensors"
        try:
            safetensors.safe_open(path, "pt")
        except (OSError, safetensors.SafetensorError):
            # It holds people's scans, so it is for its owner's eyes only.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_tensors(path, compute())
        return path


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: dict[str, str] | None = None
) -> None:
    """Write all or nothing: a reader never meets half a file."""
    packed = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    with replacing(path) as partial:
        safetensors.torch.save_file(packed, partial, notes)


def digest(key: object) -> str:
    """A name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]


def code_digest(*modules: str) -> str:
    """A name for the code of these modules, and of the modules they import in turn.

    It follows imports into octgraph and into a user's own code. Libraries count by version.
    """
    own = {name.partition(".")[0] for name in (*modules, "octgraph")}
    roots = sorted({root for package in own for root in _roots(package)})
    libraries = Path(sysconfig.get_path("purelib"))
    code: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        for root in roots:
            if name in code or (root == libraries and name.partition(".")[0] not in own):
                continue
            stem = root.joinpath(*name.split("."))
            for path in filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py")):
                package = name if path.name == "__init__.py" else name.rpartition(".")[0]
                code[name], imported = _parse(path.read_bytes(), package)
                waiting += imported
    return digest([code, [version(library) for library in ("numpy", "scipy", "torch")]])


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
