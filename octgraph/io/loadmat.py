"""SciPy's `loadmat` in a child process, because a damaged file can crash the one that reads it."""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

_CHILD = """
import pickle, sys
from scipy.io import loadmat

path, options = pickle.load(sys.stdin.buffer)
try:
    answer = loadmat(path, appendmat=False, **options)
except Exception as error:
    answer = error
pickle.dump(answer, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
"""


def loadmat(path: Path, **options: object) -> dict[str, Any]:
    """What `scipy.io.loadmat` returns or raises. A crash becomes a `ValueError`."""
    child = subprocess.run(
        [sys.executable, "-P", "-c", _CHILD],
        input=pickle.dumps((str(path), options)),
        capture_output=True,
        check=False,
    )
    if child.returncode:
        raise ValueError("it is damaged, and crashed the MATLAB reader.")
    answer: dict[str, Any] | Exception = pickle.loads(child.stdout)  # Ours, not the file's.
    if isinstance(answer, Exception):
        raise answer
    return answer
