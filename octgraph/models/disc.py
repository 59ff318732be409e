"""The one interface of all disc models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import nn

from octgraph.disc.head import NerveHead, find_nerve_head
from octgraph.optic_disc import CUP_PLANE_UM, Disc
from octgraph.scan import Scan


class DiscModel(nn.Module, ABC):
    """Outlines the disc and its cup in a batch of raster scans."""

    plane_um = CUP_PLANE_UM
    """Above the opening. In a radial scan every model's cup is what lies under that plane."""

    def __init__(self, solver: str = "pseudoflow") -> None:
        super().__init__()
        self.solver = solver

    def forward(self, scans: Sequence[Scan]) -> list[Disc]:
        """The disc of each scan, on that scan's own grid and device."""
        return [self.outline(find_nerve_head(scan, solver=self.solver)) for scan in scans]

    @abstractmethod
    def outline(self, head: NerveHead) -> Disc:
        """The disc of a scan whose three surfaces are known."""
