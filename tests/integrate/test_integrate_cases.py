"""Real and made frames, against pyFAI's stored answers in $AIRY_CASES."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import airy
from integrating import integrate, write_poni

CASES = Path(os.environ["AIRY_CASES"]) / "integrate"
CEO2 = (
    "ceo2.cbf --poni ceo2.poni --orientation 2 --dummy -1.5 --delta-dummy 0.5 --unit 2th_deg "
    "--radial-range 2,30 --polarization 0.99"
)
SMALL = "small.edf --poni small.poni --mask small_mask.npy --dummy 65535"
ONE = "frames.npy --frames 0:1 --polarization 0.95"
FILM = f"{ONE} --poni flat.poni --incidence 4 --tilt -2 --bins 20 --azimuth-bins 16"
NEXT = {
    "film": f"{FILM} --sample-orientation 6 --unit qip_nm^-1 --radial-range -20,20 "
    "--azimuth-unit qoop_nm^-1 --azimuth-range -18,18",
    "pole": f"{FILM} --sample-orientation 2 --unit q_nm^-1 --radial-range 6,24 "
    "--azimuth-unit chigi_deg --azimuth-range -90,90",
    "arm": "frames.npy --goniometer arm.json --position scan.csv::tth --monitor scan.csv::i0 "
    "--merge all --unit 2th_deg --radial-range 5,60 --bins 110 --errors poisson",
    "two": "--detectors two.yaml --frames 0:1 --radial-range 4,34 --bins 60",
    "parallax": f"{ONE} --poni parallax.poni --radial-range 4,26 --bins 60",
    "bent": f"{ONE} --poni bent.poni --radial-range 4,26 --bins 60",
}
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


def check_case(cases, name, arguments, folder, share=1):
    device = os.environ["AIRY_DEVICE"]
    airy("integrate", *arguments.split(), "--device", device, "-o", folder / "out.h5", cwd=cases)
    with h5py.File("out.h5") as file, h5py.File(cases / "expected" / f"{name}.h5") as expected:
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
                agree = np.abs(a - b)[filled] <= 1e-4 * np.abs(b[filled]).max()
                assert agree.mean() >= share, (key, row)


@pytest.mark.parametrize(("name", "arguments"), ARGUMENTS, ids=[name for name, _ in ARGUMENTS])
def test_case(name, arguments, folder):
    check_case(CASES, name, arguments, folder)


@pytest.mark.parametrize("name", NEXT)
def test_case_of_a_film_or_of_other_geometry(name, folder):
    """Rounding may move a pixel that is not split to the next bin."""
    check_case(CASES / "next", name, NEXT[name], folder, 0.99 if name in ("film", "pole") else 1)


def test_a_real_goniometer_of_version_1_gives_its_calibration(folder):
    np.save("in.npy", np.random.default_rng(1).poisson(9, (195, 1475)))
    goniometer = CASES / "next/ROBL_v1.json"
    poni = json.loads(goniometer.read_text())["param"][1:3]
    numbers = {"Distance": 0.918353, "Rot1": -0.059188, "Rot2": 0.193533, "Rot3": 0}
    write_poni("Pilatus300kw", {"orientation": 3}, Poni1=poni[0], Poni2=poni[1], **numbers)
    words = ["in.npy", "--unit", "2th_deg", "--bins", 50, "--no-solid-angle"]
    expected = integrate(*words)
    found = integrate(*words, "--goniometer", goniometer, "--position", 11.12)
    np.testing.assert_allclose(found["radial"], expected["radial"], 1e-5)
    np.testing.assert_allclose(found["intensity"], expected["intensity"], 1e-3)


def test_dioptass_own_calibration_is_refused_without_its_orientation(folder):
    words = ("integrate", "ceo2.cbf", "--poni", "ceo2.poni", "-o", folder / "out.h5")
    assert "pass --orientation 2" in airy(*words, cwd=CASES, code=2).stderr
