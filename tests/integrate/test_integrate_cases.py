"""Real and made frames, against pyFAI's stored answers in $AIRY_CASES."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import airy

CASES = Path(os.environ["AIRY_CASES"]) / "integrate"
CEO2 = (
    "ceo2.cbf --poni ceo2.poni --orientation 2 --dummy -1.5 --delta-dummy 0.5 --unit 2th_deg "
    "--radial-range 2,30 --polarization 0.99"
)
SMALL = "small.edf --poni small.poni --mask small_mask.npy --dummy 65535"
ARGUMENTS = [
    ("ceo2_no", f"{CEO2} --bins 1400 --errors poisson --split no"),
    ("ceo2_bbox", f"{CEO2} --bins 1400 --errors poisson"),
    ("ceo2_full", f"{CEO2} --bins 1400 --errors poisson --split full"),
    ("ceo2_cake", f"{CEO2} --bins 280 --azimuth-bins 24 --azimuth-range -60,120 --split full"),
    (
        "vac",
        "vac_007_master.h5 --poni vac.poni --bins 400 --unit q_A^-1 --radial-range 0.005,0.3 "
        "--errors poisson",
    ),
    (
        "in16c",
        "in16c_010001.cbf --poni in16c.poni --bins 300 --unit r_mm --radial-range 2,62 "
        "--azimuth-range -45,100 --errors poisson",
    ),
    ("halfccd", "checker.tif --poni halfccd.poni --bins 500 --unit 2th_deg --radial-range 1,28"),
    (
        "small",
        f"{SMALL} --bins 60 --errors poisson --polarization 0.9 --dark small_dark.tif "
        "--flat small_flat.tif --monitor mon",
    ),
    ("small", "small.edf --config small.json"),
    (
        "small_seam",
        f"{SMALL} --bins 40 --radial-range 3,14 --azimuth-bins 6 --azimuth-range 150,-150",
    ),
    ("small_clip", f"{SMALL} --bins 60 --errors poisson --sigma-clip 4 --clip-iterations 1"),
]


@pytest.mark.parametrize(("name", "arguments"), ARGUMENTS, ids=[name for name, _ in ARGUMENTS])
def test_case(name, arguments, folder):
    device = os.environ["AIRY_DEVICE"]
    airy("integrate", *arguments.split(), "--device", device, "-o", folder / "out.h5", cwd=CASES)
    with h5py.File("out.h5") as file, h5py.File(CASES / "expected" / f"{name}.h5") as expected:
        found = file["entry/results"]
        assert set(found) == set(expected) - {"count"}
        for key in found:
            ours, theirs = found[key][:], expected[key][:]
            assert ours.shape == theirs.shape
            if theirs.ndim == 1:
                assert np.abs(ours - theirs).max() <= 2e-6 * np.abs(theirs).max(), key
                continue
            for row, (a, b) in enumerate(zip(ours, theirs, strict=True)):
                filled = expected["count"][row] > 0.05
                assert np.abs(a - b)[filled].max() <= 1e-4 * np.abs(b[filled]).max(), (key, row)


def test_dioptass_own_calibration_is_refused_without_its_orientation(folder):
    words = ("integrate", "ceo2.cbf", "--poni", "ceo2.poni", "-o", folder / "out.h5")
    assert "pass --orientation 2" in airy(*words, cwd=CASES, code=2).stderr
