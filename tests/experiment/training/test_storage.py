import importlib
import pickle
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from octgraph.errors import InputError
from octgraph.experiment.data.batches import collate
from octgraph.experiment.data.cache import Cache, code_digest
from octgraph.experiment.fitting.checkpoint import load_checkpoint, save_checkpoint


def test_a_damaged_cache_file_is_made_again(tmp_path):
    cache = Cache(tmp_path / "examples")
    path = cache.file("key", lambda: {"x": torch.ones(100)})
    assert load_file(cache.file("key", lambda: {"x": torch.zeros(1)}))["x"].sum() == 100
    path.write_bytes(path.read_bytes()[:-8])
    assert load_file(cache.file("key", lambda: {"x": torch.zeros(1)}))["x"].sum() == 0
    assert cache.folder.stat().st_mode & 0o077 == 0


def test_the_digest_of_code_follows_imports_and_ignores_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("lab").mkdir()
    Path("lab/__init__.py").touch()
    Path("lab/net.py").write_text("from .parts import SIZE\n")
    Path("lab/parts.py").write_text("SIZE = 1\ndef late():\n    import lab_tools\n")
    Path("lab_tools.py").write_text("GAIN = 1\n")
    importlib.import_module("lab.net")
    first = code_digest("lab.net")
    Path("lab/unused.py").write_text("X = 1\n")
    Path("lab_tools.py").write_text("GAIN = 1  # a remark\n")
    assert code_digest("lab.net") == first
    Path("lab_tools.py").write_text("GAIN = 2\n")
    assert code_digest("lab.net") != first
    for name in ("lab", "lab.net", "lab.parts"):
        del sys.modules[name]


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


def test_a_batch_mixes_sizes_and_marks_its_padding_as_untraced():
    sizes = [(20, 5), (3, 17)]
    batch = collate([{"image": torch.ones(1, z, x), "label": torch.ones(11, x)} for z, x in sizes])
    assert batch["image"].shape == (2, 1, 32, 32)
    assert batch["image"].sum((1, 2, 3)).tolist() == [100, 51]
    assert batch["label"].isfinite().sum((1, 2)).tolist() == [55, 187]
