"""The letters that say which way a picture lies: superior, inferior, nasal and temporal."""

from octgraph.scan import Scan

_LEFT_AND_RIGHT = {"OD": ("T", "N"), "OS": ("N", "T"), None: ("", "")}
_STRAIGHT = 0.38
"""A line within 22° of an axis runs along it."""


def left_and_right(scan: Scan) -> tuple[str, ...]:
    """What lies at the left and at the right of the fundus. Both are empty if that is unknown."""
    return _LEFT_AND_RIGHT[scan.geometry.eye]


def along_bscan(scan: Scan, y: int) -> tuple[str, ...]:
    """Marks to spread evenly from the first A-scan of a B-scan to its last."""
    if scan.geometry.pattern == "circle":
        return tuple("TSNIT")
    if scan.geometry.pattern == "raster":
        return left_and_right(scan)
    if scan.positions_um is None:
        return "", ""
    run = scan.positions_um[y, -1] - scan.positions_um[y, 0]
    axes = zip((run / run.norm()).tolist(), (("S", "I"), left_and_right(scan)), strict=True)
    ends = [marks[:: 1 if part > 0 else -1] for part, marks in axes if abs(part) > _STRAIGHT]
    return tuple("".join(marks[end] for marks in ends) for end in (0, 1))
