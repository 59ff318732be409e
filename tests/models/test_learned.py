"""The hybrid and the U-Net around any network. The shipped weights have their own tests."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from octgraph.config import build_model, compose
from octgraph.errors import SettingError
from octgraph.layers.locate import locate_retina
from octgraph.models.hybrid import HybridModel
from octgraph.models.network import SurfaceNet
from octgraph.models.unet import UNetModel
from octgraph.simulate import SCANNERS, simulate_eye


@pytest.fixture(scope="module")
def eye():
    scanner = replace(SCANNERS["small"], shape=(5, 256, 301), spacing_x_um=11)
    return simulate_eye(0, scanner=scanner)


class Oracle(nn.Module):
    """Scores each B-scan in turn from its true heights."""

    def __init__(self, regions):
        super().__init__()
        self.regions, self.waiting = regions, []
        self.unused = nn.Parameter(torch.zeros(1))

    def forward(self, images):
        below = torch.arange(images.shape[2])[:, None] - self.waiting.pop(0)[None, :, None]
        if not self.regions:
            return -(below**2)
        past = (below + 0.5).clamp(0, 1)
        shares = -past.diff(dim=1, prepend=past[:, :1] * 0 + 1, append=past[:, :1] * 0)
        return (shares + 1e-9).log()


@pytest.mark.parametrize(
    "model",
    [
        HybridModel(Oracle(False), smoothing_um=0),
        HybridModel(Oracle(False), smoothing_um=0, decoding="column"),
        UNetModel(Oracle(True), smoothing_um=0, multiple=1),
    ],
)
def test_a_perfect_network_gives_the_true_surfaces_on_the_scans_own_grid(model, eye):
    scan, truth = eye
    framed = model.frame(locate_retina(scan), scan.geometry)
    true_rows = framed.to_frame(truth.heights).unbind(1)
    model.network.waiting = [h - s.start for h, s in zip(true_rows, framed.spans, strict=True)]
    model.load_state_dict({"network.unused": torch.zeros(1)})
    found = model.segment(scan)
    error = found.heights - truth.heights
    assert error.abs().mean() < 0.08
    assert error.mean().abs() < 0.02
    assert found.uncertainty_um.max() < 5


def tiny(name):
    channels = "[8,16]" if name == "hybrid" else "[12,12,16,16] model.network.strides=[[2,1],2,2]"
    overrides = f"model={name} model.weights=null model.network.channels={channels}"
    torch.manual_seed(0)
    return build_model(compose("infer", overrides.split()))


@pytest.mark.parametrize("name", ["hybrid", "unet"])
def test_without_weights_a_model_says_how_to_train_it(name, eye):
    with pytest.raises(SettingError, match="octgraph train"):
        tiny(name).segment(eye[0])


@pytest.mark.parametrize("name", ["hybrid", "unet"])
def test_it_learns_from_partial_tracings_and_gives_only_what_it_was_taught(name, eye):
    scan, truth = eye
    traced = truth.heights.clone()
    traced[1:-1] = traced[:, 3:] = traced[:, :, 200:] = torch.nan
    model = tiny(name).train()
    images, heights = model.examples(scan, traced)
    assert len(images) == 3
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(80):
        optimizer.zero_grad()
        model.loss(images[..., 20:52], heights[..., 20:52]).backward()
        optimizer.step()
    found = model.segment(scan).heights
    assert model.training
    assert (found - truth.heights)[[0, -1]].abs().flatten(1).nanmedian(1).values.max() < 2
    assert (found[0] < found[-1]).float().mean() > 0.99
    assert found[1:-1].isnan().all()

    reloaded = tiny(name)
    reloaded.load_state_dict(model.state_dict())
    torch.testing.assert_close(reloaded.segment(scan).heights, found, equal_nan=True)


def test_the_unets_loss_is_cross_entropy_when_all_is_traced():
    scores = torch.randn(1, 12, 30, 2, generator=torch.manual_seed(0))
    heights = (2.5 + 2 * torch.arange(11.0)).reshape(1, 11, 1).expand(1, 11, 2)
    labels = (torch.arange(30)[:, None] > heights[:, :, None]).sum(1)
    wanted = nn.functional.cross_entropy(scores, labels, reduction="sum") / heights.numel()
    torch.testing.assert_close(UNetModel(nn.Identity()).misfit(scores, heights), wanted)


def test_a_network_of_the_wrong_shape_is_told_the_right_one():
    model = HybridModel(nn.Conv2d(1, 8, 1))
    with pytest.raises(SettingError, match=r"\[2, 11, 20, 40\].*\[2, 8, 20, 40\]"):
        model.loss(torch.zeros(2, 1, 20, 40), torch.zeros(2, 11, 40))


@pytest.mark.parametrize(
    "fault", [{"decoding": "best"}, {"slope": -1}, {"smoothing_um": -1}, {"multiple": 0}]
)
def test_impossible_settings_are_named(fault):
    with pytest.raises(SettingError, match=next(iter(fault))):
        HybridModel(nn.Identity(), **fault)


def test_the_network_sees_the_whole_column():
    torch.manual_seed(0)
    images = torch.zeros(1, 1, 900, 8)
    images[0, 0, :40] = 1
    network = SurfaceNet((4, 8)).eval()
    assert not torch.equal(network(images)[:, :, -1], network(0 * images)[:, :, -1])
