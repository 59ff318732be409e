"""Saving a result together with its report."""

import time
from pathlib import Path

from octgraph.io import results
from octgraph.report.bscans import preview
from octgraph.report.pages import report_page
from octgraph.report.vessels import vessel_files
from octgraph.result import Result


def save_result(result: Result, folder: Path) -> Path:
    """Write all the files of `result` to `folder`, and return it."""
    started = time.perf_counter()
    record = results.record(result)
    files = {
        **results.arrays(result),
        **vessel_files(result),
        "report.html": report_page(result, record).encode(errors="backslashreplace"),
        "preview.jpg": preview(result),
    }
    record["seconds"]["report"] = round(time.perf_counter() - started, 3)
    results.write_folder(folder, files, record)
    return folder
