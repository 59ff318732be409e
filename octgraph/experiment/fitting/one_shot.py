"""Fit a model that takes all its samples at once, such as k-NN."""

from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from octgraph.device import full_precision, moved
from octgraph.experiment.data.cache import Cache, as_bytes, from_bytes
from octgraph.models.fitting import Fitter, Sample, Tried
from octgraph.models.saved import copy_of_weights

_TRIED = "/tried"


def fit(
    model: nn.Module,
    files: Sequence[tuple[str, Path]],
    *,
    seed: int,
    recipe: object,
    cache: Cache,
    device: torch.device,
) -> list[Tried]:
    """Fit `model` in place on each subject's file of examples, or recall that very fit.

    `recipe` must say all that the fit depends on, but for the files, the seed and the device.
    """

    def compute() -> dict[str, Tensor]:
        fitter = model.to(device)
        assert isinstance(fitter, Fitter)
        stored = ((safetensors.torch.load_file(path), subject) for subject, path in files)
        samples = [Sample(pair["image"], pair["label"], subject) for pair, subject in stored]
        with full_precision():
            tried = fitter.fit(moved(samples, device), seed)
        return copy_of_weights(model.cpu()) | {_TRIED: as_bytes(tried)}

    key = ("fit", recipe, seed, device.type, [(subject, path.name) for subject, path in files])
    state = cache.load(key, compute)
    tried = from_bytes(state.pop(_TRIED))
    model.load_state_dict(state)
    return [Tried(*row) for row in tried]
