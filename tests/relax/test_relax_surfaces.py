"""Surfaces that lie between nodes, on each device, against closed forms."""

import numpy as np
import pytest
from plain_relax import EPSILON, range_error
from relaxing import write_pa, write_surfaces
from scenes import ON_CPU, on_one_and_three_ranks


@pytest.mark.parametrize(
    ("shape", "axis", "method"),
    [((7, 9, 12), 2, "multigrid"), ((12, 5), 1, "sor")]
    + [((4, 70), 0, "multigrid"), ((4, 12, 3), 1, "jacobi"), ((12, 5), 1, "multigrid")] * ON_CPU,
)
def test_a_simion_array_s_plates_lie_where_its_surfaces_say(shape, axis, method):
    place = np.indices(shape)[-1 - axis]
    last, index = place.max(), np.arange(place.size).reshape(shape)
    write_pa("in.pa#", 40001 * (place <= 1) + 40002 * (place >= last - 1))
    pairs = [(i, 0.25) for i in index[place == 1]] + [(i, 0.001) for i in index[place == last - 2]]
    write_surfaces("in.pa-surf", [[]] * axis + [pairs])
    options = ["--potential", "2=5", "--field", "--capacitance", "--method", method]
    found, gap = on_one_and_three_ranks("in.pa#", *options), last - 1.999 - 1.25
    assert range_error(found["potential"], 5 * ((place - 1.25) / gap).clip(0, 1)) < 2e-6
    assert found["field"][axis][(place > 0) & (place < last)] == pytest.approx(-5e3 / gap, 1e-4)
    farads = EPSILON * np.prod(np.array(shape) - 1) / last / gap * 1e-3 ** (len(shape) - 2)
    assert found["capacitance"][0] / farads == pytest.approx([1, -1], 1e-6)
    assert found["charge"] / farads == pytest.approx([-5, 5], 2e-5)
