"""Runs infer, train and view from an empty folder, with the octgraph that this Python has."""

import os
import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

OCTGRAPH = Path(sysconfig.get_path("scripts"), "octgraph")
SHORT_FIT = "fit.steps=2 fit.batch_size=2 cv.folds=2 data.stand_in.subjects=2 pictures=1"


def try_commands(folder: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= dict.fromkeys(("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(folder / "cache"))
    for command in ("infer", f"train start=shipped {SHORT_FIT}"):
        subprocess.run([OCTGRAPH, *command.split()], cwd=folder, env=environment, check=True)
    assert (folder / "runs" / "train" / "weights.safetensors").is_file()
    with subprocess.Popen(
        [OCTGRAPH, "view"], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as viewer:
        try:
            assert viewer.stdout
            address = re.search(r"http://\S+", viewer.stdout.readline())
            assert address, "The viewer printed no address."
            report = next(folder.glob("results/*/report.html"))
            browse(address[0], report.parent.name)
        finally:
            viewer.terminate()


def browse(address: str, scan: str) -> None:
    """Fetch the list, a scan's page with all that it names, a slice and the 3-D view's script."""
    fetch = build_opener(ProxyHandler({})).open
    page = f"{address}{scan}/"
    links = re.findall(r'(?:src|href)="([^":#]+)"', fetch(page).read().decode())
    for link in (*links, "slice/y/0", "../viewer.files/plotly.js"):
        assert fetch(urljoin(page, link)).read(), link


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try_commands(Path(scratch))
    print("infer, train and view work.")
