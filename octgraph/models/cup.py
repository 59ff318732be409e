"""What the disc models that classify A-scans share."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor

from octgraph.disc.features import FEATURES, Window, describe
from octgraph.disc.head import NerveHead
from octgraph.models.disc import DiscModel
from octgraph.optic_disc import Disc


class WindowModel(DiscModel):
    """A disc model that sees only the maps of a `Window`, and learns from labelled ones."""

    example_settings: Sequence[str] = FEATURES
    """Examples hold every feature, so all these models share their cache."""

    def outline(self, head: NerveHead) -> Disc:
        return self.outline_window(describe(head))

    @abstractmethod
    def outline_window(self, window: Window) -> Disc:
        """The disc of a scan whose features are known."""

    def examples(self, window: Window, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The maps `[1, feature, h, w]`, and the scan's disc and cup `[1, 2, h, w]` on them."""
        return window.maps[None], window.cut(labels)[None]
