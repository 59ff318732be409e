"""Bruch's membrane without its RPE, on drawn spokes and in simulated eyes."""

import pytest
import torch

from octgraph.disc.atrophy import cross_atrophy
from octgraph.disc.finding import find_disc
from octgraph.disc.ring import ABOVE_UM, BELOW_UM, REACH_UM, ROW_UM, STEP_UM, Spokes, find_ring
from octgraph.measure.disc import measure_disc
from octgraph.models.bmo import BmoModel
from octgraph.simulate import simulate_disc

OPENING_UM = 800


def ring_of(crescent):
    """The RPE ends up to 400 µm short of the opening, and the `crescent` fills that gap."""
    width = 400 * (torch.arange(96) * torch.pi / 48).cos().clamp(min=0)[:, None, None]
    r, z = torch.arange(0, REACH_UM, STEP_UM)[:, None], torch.arange(-ABOVE_UM, BELOW_UM, ROW_UM)
    intact, outside = r > OPENING_UM + width, r > OPENING_UM
    image = torch.full((96, len(r), len(z)), 0.5)
    image[(intact & (z > -130) & (z < 0))] = 0.15
    image[(intact & (z > -30) & (z < 0))] = 0.9
    where, grey = {
        "line": ((z > -7) & (z < 0), 0.72),
        "floor": ((z > -40) & (z < 0), 0.15),
        "sclera": (z > 0, 0.85),
    }[crescent]
    image[outside & ~intact & where] = grey
    image += 0.1 * torch.randn(image.shape, generator=torch.Generator().manual_seed(0))
    spokes = Spokes(image, torch.ones(image.shape[:2], dtype=torch.bool))
    rpe = find_ring(spokes, "pseudoflow")
    return rpe, cross_atrophy(spokes, rpe, "pseudoflow")


@pytest.mark.parametrize("crescent", ["line", "floor"])
def test_the_ring_follows_a_bare_membrane(crescent):
    rpe, ring = ring_of(crescent)
    assert rpe.radius_um.max() > OPENING_UM + 300
    assert (ring.radius_um - OPENING_UM).abs().max() < 60
    assert ring.depth_um.abs().max() < 15
    assert 0.3 < ring.bare < 0.65


def test_the_ring_does_not_follow_bare_sclera():
    rpe, ring = ring_of("sclera")
    assert torch.equal(ring.radius_um, rpe.radius_um)


@pytest.mark.parametrize(("seed", "has_atrophy"), [(118, True), (128, True), (119, False)])
def test_atrophy_is_not_counted_as_disc_and_asks_for_review(seed, has_atrophy):
    scan, surfaces, truth = simulate_disc(seed, scanner="small_disc")
    disc, _ = find_disc(scan, BmoModel())
    assert int(disc.disc.sum()) == pytest.approx(int(truth.disc.sum()), rel=0.08)
    reasons = measure_disc(scan, surfaces, disc).reasons
    assert ["atrophy" in reason for reason in reasons] == [True] * has_atrophy
