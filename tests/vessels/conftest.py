from dataclasses import replace

import numpy as np
import pytest
import torch

from octgraph.scan import Geometry, Scan
from octgraph.simulate import SCANNERS
from octgraph.simulate.vasculature import simulate_vessels
from octgraph.surfaces import Surfaces


@pytest.fixture(scope="session")
def eye():
    """A strip of a macula, from one arcade to the other."""
    return simulate_vessels(3, scanner=replace(SCANNERS["optovue"], shape=(170, 300, 80)))


@pytest.fixture(scope="session")
def phantom():
    """Makes a tilted retina with tubes along y, each given as (x, depth, radius) in µm."""

    def make(*tubes, slope=0.1, shape=(40, 200, 80), step_um=15.0):
        depths = np.array([0, 30, 90, 140, 170, 195, 270, 285, 300, 315, 340.0])
        x = np.arange(shape[2]) * step_um
        ilm = 80 + slope * x
        under = np.arange(shape[1])[:, None] * 4.0 - ilm
        image = np.select(
            [under < 0, under < 30, under < 270, under < 340], [10, 170, 90, 200], 60.0
        )
        for centre, depth, radius in tubes:
            half = np.sqrt(np.maximum(radius**2 - (x - centre) ** 2, 0))
            image *= np.where(under > depth + half, 1 - 0.4 * half / radius, 1)
            image[np.abs(under - depth) < half] = 170
        volume = image * np.random.default_rng(0).normal(1, 0.12, shape)
        heights = np.broadcast_to((depths[:, None, None] + ilm) / 4, (11, shape[0], shape[2]))
        geometry = Geometry(spacing_y_um=step_um, spacing_z_um=4.0, spacing_x_um=step_um)
        return Scan(torch.tensor(volume).float(), geometry), Surfaces(torch.tensor(heights).float())

    return make
