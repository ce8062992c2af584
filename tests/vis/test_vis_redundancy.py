"""redundant_threshold against pyuvdata's gridding rule, written plainly."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from conftest import header, simulate, write_obsparam


def plain_groups(positions, threshold):
    taken = set()
    for one, two in itertools.combinations_with_replacement(range(len(positions)), 2):
        offset = positions[two] - positions[one]
        sign = next((np.sign(part) for part in offset if abs(part) > threshold), 1)
        cell = sign * np.rint(offset / (threshold / 4))
        if not any(tuple(cell + step) in taken for step in itertools.product((-1, 0, 1), repeat=3)):
            taken.add(tuple(cell))
            yield one, two


@pytest.mark.parametrize("threshold", [1e-15, 0.1, 0.5, 6])
def test_each_group_keeps_its_first_baseline(threshold):
    lattice = np.array(list(itertools.product(range(6), range(5), range(2)))) * [4, 3, 1]
    positions = lattice + np.random.default_rng(2).normal(0, 0.05, lattice.shape)
    rows = [f"A{i} {i} 0 {e} {n} {u}\n" for i, (e, n, u) in enumerate(positions)]
    Path("layout.csv").write_text("Name Number BeamID E N U\n" + "".join(rows))
    write_obsparam(select={"redundant_threshold": threshold})
    simulate()
    found = set(zip(header("ant_1_array"), header("ant_2_array"), strict=True))
    assert found == set(plain_groups(positions, threshold))
