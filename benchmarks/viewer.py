"""How quickly the viewer answers in Chromium, on a cube of 200 × 200 × 1024 voxels.

    python benchmarks/viewer.py [MODEL]

Each time is taken in the page, from the event to the frame that shows its outcome. Beside it is the
CPU time of the server and the browser together, which a busy machine changes less.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from inputs import cirrus_sized_cube
from playwright.sync_api import Page, sync_playwright

import octgraph
from octgraph.viewer.library import Library
from octgraph.viewer.server import serving

_PRELUDE = """
const { state, heightAt, moveTo } = await import("../viewer.files/state.js");
const { correct } = await import("../viewer.files/editing.js");
const frame = () => new Promise(requestAnimationFrame);
const timed = async (start, isDone) => {
  await new Promise(resolve => setTimeout(resolve, 100));
  const started = performance.now();
  start();
  do await frame(); while (!isDone());
  return performance.now() - started;
};
const shows = (id, axis) => () => document.getElementById(id).dataset.index == state[axis];
const press = key => () =>
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const times = [];
"""
_FIRST_PICTURE = """
new MutationObserver(() => { window.firstPicture ??= performance.now(); })
  .observe(document, { subtree: true, attributeFilter: ["data-index"] });
"""
_TRIALS = {
    "step to the next B-scan": 'await timed(press("ArrowDown"), shows("xz", "y"))',
    "jump to a distant B-scan": 'await timed(() => moveTo({ y: 2 + 5 * n }), shows("xz", "y"))',
    "step to the next Y-Z slice": 'await timed(press("ArrowRight"), shows("yz", "x"))',
    "correction of 20 to 115 µm": """await timed(() => {
      const [y, x] = [20 + 8 * n, 180 - 7 * n];
      Object.assign(state, { tool: "surface", surface: n % 11 });
      const shift = (-1) ** n * (20 + 5 * n) / state.scan.spacing.z;
      correct({ y, x, z: heightAt(n % 11, y, x) + shift });
    }, () => state.progress.edits.length > n)""",
}


def _cpu_ms() -> float:
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return 1000 * sum(sum(process.cpu_times()[:2]) for process in processes)


def _trial(page: Page, script: str) -> list[float]:
    loop = f"for (let n = 0; n < 20; n++) times.push({script}); return times;"
    return list(page.evaluate(f"async () => {{ {_PRELUDE} {loop} }}"))


def _save_result(folder: Path, model: str | None) -> None:
    cube = cirrus_sized_cube()
    np.save(folder / "cube.npy", cube.volume.numpy())
    spacings = {key: value for key, value in vars(cube.geometry).items() if "spacing" in key}
    scan = octgraph.read(folder / "cube.npy", region="macula", **spacings)
    octgraph.analyse(scan, model=model).save(folder / "result")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        _save_result(Path(folder), sys.argv[1] if sys.argv[1:] else None)
        path = os.environ.get("OCTGRAPH_CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(
            executable_path=path, args=["--disable-quic", "--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.add_init_script(_FIRST_PICTURE)
        with serving(Library(Path(folder, "result"))) as address:
            started = _cpu_ms()
            page.goto(address)
            page.wait_for_selector("#xz[data-index]")
            first, cpu = page.evaluate("firstPicture"), _cpu_ms() - started
            print(f"{'ms':<28} median  worst    CPU")
            print(f"{'first picture':<28}{first:7.0f}{'':7}{cpu:7.0f}")
            page.wait_for_load_state("networkidle")
            for name, script in _TRIALS.items():
                started = _cpu_ms()
                times = _trial(page, script)
                cpu = (_cpu_ms() - started) / len(times)
                print(f"{name:<28}{np.median(times):7.0f}{max(times):7.0f}{cpu:7.0f}")
            browser.close()


if __name__ == "__main__":
    main()
