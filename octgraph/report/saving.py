"""Saving a result together with its report."""

import time
from dataclasses import replace
from pathlib import Path

from octgraph.io import results
from octgraph.io.photographs import stored_photograph
from octgraph.report.bscans import preview
from octgraph.report.pages import report_page
from octgraph.report.vessels import vessel_files
from octgraph.result import Result


def save_result(result: Result, folder: Path) -> Path:
    """Write all the files of `result` to `folder`, and return it."""
    started = time.perf_counter()
    # Where a photograph lies depends on the scan alone, so it outlasts a new analysis.
    if result.photograph is None and results.stored_scan(folder) == results.identify(result.scan):
        result = replace(result, photograph=stored_photograph(folder))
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
