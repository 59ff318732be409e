"""Simulated discs in the form that experiments take."""

from typing import Any

from numpy.typing import NDArray

from octgraph.scan import Scan
from octgraph.simulate.discs import simulate_disc
from octgraph.simulate.scanners import Scanner


def labelled_disc(
    seed: int, *, scanner: str | Scanner = "cirrus", visit: int = 0
) -> tuple[Scan, dict[str, NDArray[Any]]]:
    """A scan with its true `disc` and `cup`. Even seeds are right eyes, and odd ones left."""
    scan, _, truth = simulate_disc(
        seed, scanner=scanner, eye="OS" if seed % 2 else "OD", visit=visit
    )
    return scan, {"disc": truth.disc.numpy(), "cup": truth.cup.numpy()}
