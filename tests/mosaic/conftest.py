from dataclasses import replace

import numpy as np
import pytest

from octgraph.result import Result
from octgraph.simulate import SCANNERS
from octgraph.simulate.photographs import simulate_photograph
from octgraph.simulate.views import simulate_pair

SMALL = replace(SCANNERS["small_disc"], shape=(120, 240, 120), spacing_z_um=7.0)
# Another scanner: other spacings on every axis, and another grey scale.
SPARSE = replace(
    SCANNERS["spectralis"],
    shape=(61, 300, 200),
    spacing_y_um=100,
    spacing_x_um=30.0,
    spacing_z_um=5.0,
)


def as_result(view):
    return Result(scan=view.scan, surfaces=view.surfaces)


@pytest.fixture(scope="session")
def pair():
    return simulate_pair(1, scanners=(SPARSE, SMALL))


@pytest.fixture(scope="session")
def results(pair):
    return [as_result(view) for view in pair]


@pytest.fixture(scope="session")
def stranger():
    return [as_result(view) for view in simulate_pair(2, scanners=(SMALL, SMALL))]


@pytest.fixture(scope="session")
def places(pair):
    """Each A-scan's true place in the eye, as x + iy from the fovea."""
    return [view.places_um @ np.array([1, 1j]) for view in pair]


@pytest.fixture(scope="session")
def photograph():
    return simulate_photograph(1, aim_um=(3500, -300), field_deg=38, turn_deg=4, size=400)
