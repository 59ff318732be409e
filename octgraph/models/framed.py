"""What the hybrid and the U-Net share: the frame, the weights and the way back to the scan."""

from abc import abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from octgraph.errors import SettingError
from octgraph.layers.finish import finish
from octgraph.layers.frame import Frame, Framed
from octgraph.layers.locate import locate_retina
from octgraph.models.base import LearnedLayerModel
from octgraph.models.saved import load_weights
from octgraph.scan import Scan
from octgraph.surfaces import Heights, Surfaces


class FramedModel(LearnedLayerModel):
    """A network that reads B-scans in a `Frame`, and a way to turn its output into heights.

    `weights` is the name of shipped weights or a run's folder. Images are padded to a `multiple`
    of rows and columns, for networks that need it.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        channels: int,
        frame: Frame | None,
        multiple: int,
        weights: str | None,
    ) -> None:
        super().__init__()
        if multiple < 1:
            raise SettingError(f"multiple must be at least 1, not {multiple}.")
        self.network, self.channels = network, channels
        self.frame, self.multiple = frame or Frame(), multiple
        for kernel in network.parameters():
            if kernel.ndim == 4:  # channels last is about twice as fast on a CPU
                kernel.data = kernel.data.to(memory_format=torch.channels_last)
        self.fitted = False
        self.register_load_state_dict_post_hook(_mark_fitted)
        if weights:
            load_weights(self, weights)

    @abstractmethod
    def decode(self, framed: Framed) -> tuple[Heights, Tensor]:
        """Heights `[11, y, x]` and their expected errors, both in rows of the frame."""

    @abstractmethod
    def misfit(self, scores: Tensor, heights: Tensor) -> Tensor:
        """The loss of the network's output."""

    def examples(self, scan: Scan, traced: Heights) -> tuple[Tensor, Tensor]:
        framed = self.frame(locate_retina(scan), scan.geometry)
        heights = framed.to_frame(traced).transpose(0, 1)
        kept = heights.isfinite().flatten(1).any(1)
        return framed.images[kept].half(), heights[kept]

    def loss(self, images: Tensor, heights: Tensor) -> Tensor:
        self.fitted = True
        scores = self.scores(images.float())
        with torch.autocast(images.device.type, enabled=False):
            return self.misfit(scores, heights)

    def segment(self, scan: Scan) -> Surfaces:
        if not self.fitted:
            raise SettingError(
                "This model has no weights yet. Train it with "
                "`octgraph train MANIFEST model=NAME output=FOLDER`, then use model=FOLDER."
            )
        was_training, device = self.training, scan.volume.device
        try:
            with torch.no_grad(), torch.autocast(device.type, enabled=False):
                self.eval()
                retina = locate_retina(scan)
                framed = self.frame(retina, scan.geometry)
                heights, error = self.decode(framed)
        finally:
            self.train(was_training)
        heights = finish(framed.to_scan(heights), retina)
        error_um = framed.widen(error).clamp(min=0) * self.frame.spacing_z_um
        return Surfaces(heights, error_um.masked_fill(heights.isnan(), torch.nan))

    def scores(self, images: Tensor) -> Tensor:
        """The network's output for images `[b, 1, z, x]` of any size."""
        depth, width = images.shape[2:]
        padded = functional.pad(images, (0, -width % self.multiple, 0, -depth % self.multiple))
        scores: Tensor = self.network(padded.to(next(self.parameters()).device))
        if scores.shape != (expected := (len(images), self.channels, *padded.shape[2:])):
            raise SettingError(
                f"The network must turn {list(padded.shape)} into {list(expected)}, "
                f"but it gave {list(scores.shape)}."
            )
        return scores[:, :, :depth, :width].to(images.device)

    def scored_bscans(self, framed: Framed) -> Iterator[tuple[Tensor, int]]:
        """The scores `[1, channels, z, x]` of each B-scan, and the frame's row where they start."""
        for image, span in zip(framed.images, framed.spans, strict=True):
            # Few different heights let torch reuse the kernels that it prepares for each.
            stop = span.stop + (span.start - span.stop) % 16
            yield self.scores(image[None, :, span.start : stop]), span.start


def _mark_fitted(model: FramedModel, _: object) -> None:
    model.fitted = True
