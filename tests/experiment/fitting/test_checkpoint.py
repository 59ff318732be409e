import pickle
from pathlib import Path

import pytest
import torch

from octgraph.errors import InputError
from octgraph.experiment.fitting.checkpoint import load_checkpoint, save_checkpoint


def test_a_checkpoint_keeps_nested_state():
    shared = torch.arange(4.0)
    state = {"state": {0: {"items": shared, "tensor": shared[:2]}}, "best": float("inf"), "x": None}
    save_checkpoint(Path("at"), state)
    loaded = load_checkpoint(Path("at"))
    assert (loaded["best"], loaded["x"]) == (float("inf"), None)
    torch.testing.assert_close(loaded["state"], state["state"])


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


def test_a_pickle_in_place_of_a_checkpoint_is_not_run():
    Path("at").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(InputError, match="cannot be resumed"):
        load_checkpoint(Path("at"))
    assert not Path("ran").exists()
