"""What optimal_surfaces accepts, and how it refuses the rest."""

import sys

import numpy as np
import pytest
import torch

from octgraph.errors import InfeasibleError, InputError, SettingError, TooLargeError
from octgraph.graph import Links, Problem, machine, mesh_problem, optimal_surfaces, solve

COST = np.random.default_rng(0).integers(0, 100, (2, 3, 4, 8)).astype(np.float32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_gives_a_tensor(dtype):
    tensor = torch.tensor(COST, dtype=dtype, requires_grad=True)
    gap = (torch.ones(3, 4), None)
    heights = optimal_surfaces(tensor, (torch.tensor(1), 2), [gap], offset=torch.tensor(5))
    assert heights.dtype == torch.int64
    np.testing.assert_array_equal(heights.numpy(), optimal_surfaces(COST, (1, 2), [(1, 99)]) + 5)


def test_any_layout_is_read_and_left_untouched():
    cost = COST.copy()
    expected = optimal_surfaces(cost, (1, 1))
    assert cost.flags.writeable
    np.testing.assert_array_equal(cost, COST)
    np.testing.assert_array_equal(optimal_surfaces(np.asfortranarray(COST), (1, 1)), expected)
    np.testing.assert_array_equal(optimal_surfaces(COST.tolist(), (1, 1)), expected)


def test_without_links_each_column_takes_its_least_cost():
    np.testing.assert_array_equal(optimal_surfaces(COST, (None, None)), COST.argmin(-1))
    np.testing.assert_array_equal(optimal_surfaces(COST, (np.inf, 10**18)), COST.argmin(-1))


def test_no_columns_give_no_heights():
    assert optimal_surfaces(COST[:, :0], (1, 1), [(1, 2)]).shape == (2, 0, 4)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_cost_is_located(value):
    cost = COST.copy()
    cost[1, 2, 0, 5] = value
    with pytest.raises(InputError, match=rf"cost\[1, 2, 0, 5\] is {value}"):
        optimal_surfaces(cost, (1, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cost": COST[0]}, r"\[surface, y, x, depth\]"),
        ({"cost": COST[..., :0]}, "no height to choose"),
        ({"cost": COST * 1j}, "real numbers"),
        ({"cost": np.ma.masked_less(COST, 50)}, "masked"),
        ({"smoothness": 1}, "must be a pair"),
        ({"smoothness": (1, -1)}, "along x must be 0 or more"),
        ({"smoothness": (1.5, 1)}, "whole voxels, not 1.5"),
        ({"smoothness": (np.ones((3, 4)), 1)}, r"does not broadcast to \(2, 2, 4\)"),
        ({"separation": [(1, 2), (1, 2)]}, "2 surfaces need 1"),
        ({"separation": (1, 2)}, "must be a pair"),
        ({"separation": 3}, "list of"),
        ({"offset": np.nan}, "whole voxels, not nan"),
        ({"offset": np.inf}, "offset must lie within"),
        ({"bounds": (np.zeros(5), None)}, "bounds has shape"),
        ({"region_cost": np.zeros((3, 3, 4, 8))}, "ordered surfaces"),
        ({"region_cost": COST, "separation": [(0, 3)]}, r"shape \(3, 3, 4, 8\)"),
        ({"region_cost": np.full((3, 3, 4, 8), np.nan), "separation": [(0, 3)]}, "NaN"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        optimal_surfaces(**{"cost": COST, "smoothness": (1, 1), **change})


@pytest.mark.parametrize("column", [-1, 24])
def test_links_must_name_columns_that_exist(column):
    with pytest.raises(InputError, match=f"column {column}"):
        solve(Problem(COST, [Links(0, [1] * 10_000 + [column], 0, 1)]))
    with pytest.raises(InputError, match=f"vertex {column}"):
        mesh_problem(COST[0], [[0, column]], 1)


@pytest.mark.parametrize(
    "limits",
    [
        {"separation": [(8, 20)]},
        {"separation": [(3, 2)]},
        {"bounds": (5, 4)},
        {"bounds": (100, 200)},
        {"offset": np.arange(4) * 5},
    ],
)
def test_impossible_limits(limits):
    with pytest.raises(InfeasibleError, match=r"column \[\d, \d, \d\]"):
        optimal_surfaces(COST, (1, 1), **limits)


@pytest.mark.parametrize("shape", [(11, 10**5, 10**5, 10), (1, 100, 100, 10**9)])
def test_a_vast_problem_is_refused_before_it_is_read(shape):
    with pytest.raises(TooLargeError, match="GB of memory"):
        optimal_surfaces(np.broadcast_to(np.float32(0), shape), (1, 1))


def test_more_costs_than_can_be_numbered_are_refused_unread(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 10**12)
    with pytest.raises(TooLargeError, match="at most 2,147,483,647 costs"):
        solve(Problem(np.broadcast_to(np.float32(0), (2**31,))))


@pytest.mark.parametrize("links", [None, [(0, 1)]])
def test_links_must_be_links(links):
    with pytest.raises(InputError, match="list of Links"):
        Problem(COST, links)


def test_the_reference_is_refused_when_only_its_arcs_do_not_fit(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 10**8)
    cost = np.zeros((1, 100, 100, 100), np.float32)
    assert not optimal_surfaces(cost, (1, 1)).any()
    with pytest.raises(TooLargeError, match="PyMaxflow"):
        optimal_surfaces(cost, (1, 1), solver="pymaxflow")


def test_bad_settings(monkeypatch):
    with pytest.raises(SettingError, match="pseudoflow or pymaxflow"):
        optimal_surfaces(COST, (1, 1), solver="fast")
    with pytest.raises(SettingError, match="threads"):
        optimal_surfaces(COST, (1, 1), threads=0)
    monkeypatch.setitem(sys.modules, "maxflow", None)
    with pytest.raises(SettingError, match="pip install"):
        optimal_surfaces(COST, (1, 1), solver="pymaxflow")
