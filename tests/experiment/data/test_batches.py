import torch

from octgraph.experiment.data.batches import collate


def test_a_batch_mixes_sizes_and_marks_its_padding_as_untraced():
    sizes = [(20, 5), (3, 17)]
    batch = collate([{"image": torch.ones(1, z, x), "label": torch.ones(11, x)} for z, x in sizes])
    assert batch["image"].shape == (2, 1, 32, 32)
    assert batch["image"].sum((1, 2, 3)).tolist() == [100, 51]
    assert batch["label"].isfinite().sum((1, 2)).tolist() == [55, 187]
