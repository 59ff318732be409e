import numpy as np
import pytest
import torch

from octgraph.graph import optimal_surfaces
from octgraph.layers.limits import least_heights


@pytest.mark.parametrize("seed", range(20))
def test_least_heights_are_what_the_solver_gives_for_no_cost(seed):
    rng = np.random.default_rng(seed)
    lowest = torch.from_numpy(rng.integers(0, 20, (3, 4, 5)))
    along_y, along_x = torch.from_numpy(rng.integers(1, 4, (2, 3, 1, 1)))
    steps = (along_y if seed % 2 else None, along_x)
    gaps = [tuple(np.cumsum(rng.integers(0, 4, 2)).tolist()) for _ in range(2)]
    expected = optimal_surfaces(torch.zeros(3, 4, 5, 40), steps, gaps, bounds=(lowest, 39))
    assert torch.equal(least_heights(lowest, steps, gaps), expected)
