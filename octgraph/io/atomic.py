"""Writing a file so that it is either whole or as it was before."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIALS = f".{'[0-9a-f]' * 32}.partial"
"""A glob for what `partial_beside` names."""


def partial_beside(path: Path) -> Path:
    """A new hidden name, under which a file or a folder is written before it becomes `path`."""
    return path.with_name(f".{uuid.uuid4().hex}.partial")


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write beside `path`, then rename. Text is written as UTF-8."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with replacing(path) as partial:
        partial.write_bytes(data)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends without an error."""
    partial = partial_beside(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
