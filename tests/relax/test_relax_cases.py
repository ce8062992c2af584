"""The reference cases of airy relax, which are direct solves."""

import os
from pathlib import Path

import numpy as np
import pytest
from conftest import error
from plain_relax import datasets, range_error, relax

CASES = Path(os.environ["AIRY_CASES"]) / "relax"
RUNS = [
    "plates.txt",
    "plates.txt --method jacobi",
    "plates.txt --method sor",
    "slit.txt --edges x=neumann,y=neumann",
    "mixed2d.h5 --field --edges x=periodic,y-=neumann",
    "mixed3d.h5 --field --edges y=periodic,z+=neumann",
    "cylinder_fast_adjust_test.pa#",
    *sorted(path.name for path in CASES.glob("simion_test_*.pa")),
]


@pytest.mark.parametrize("run", RUNS)
def test_a_case_holds_on_one_and_three_ranks(run):
    name, *options = run.split()
    (path,) = CASES.glob(f"{Path(name).stem}.expected.*")
    expected = datasets(path) if path.suffix == ".h5" else {"potential": np.load(path)}
    alone, shared = (relax(CASES / name, *options, ranks=ranks) for ranks in (None, 3))
    for key, values in expected.items():
        measure, most = (range_error, 2e-6) if key in ("potential", "basis") else (error, 2e-5)
        assert max(measure(alone[key], values), measure(shared[key], values)) < most
        assert np.array_equal(alone[key], shared[key]) or os.environ["AIRY_DEVICE"] != "cpu"


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_hundred_sweeps_equal_numpy_s(ranks):
    found = relax(CASES / "plates.txt", "--method", "jacobi", "--iterations", 100, ranks=ranks)
    assert range_error(found["potential"], np.load(CASES / "plates.jacobi100.npy")) < 1e-13


def test_a_family_is_close_to_simion_s_own():
    relax(CASES / "cylinder_fast_adjust_test.pa#", output="out.pa0")
    ours, theirs = (path.read_bytes() for path in (Path("out.pa1"), next(CASES.glob("*.pa1"))))
    assert ours[:32] == theirs[:32]
    assert np.abs(np.frombuffer(ours[32:]) - np.frombuffer(theirs[32:])).max() < 1e-4 * 10000


def test_the_rods_have_the_charge_that_finite_elements_find():
    assert relax(CASES / "next/rods.yaml")["charge"][0] / 3.2908e-12 == pytest.approx(1, 2e-3)


def test_simion_s_surfaces_give_a_straight_line():
    expected = np.load(CASES / "next/plates.expected.npy")
    assert range_error(relax(CASES / "next/plates.pa")["potential"], expected) < 2e-6
