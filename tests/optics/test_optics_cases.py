"""The reference cases of airy optics, whose answers are mostly POPPY's."""

import os
from pathlib import Path

import pytest
from conftest import error, report
from propagating import open_verified, run_system

CASES = Path(os.environ["AIRY_CASES"]) / "optics"
NAMES = sorted(path.stem for path in CASES.glob("*.yaml"))
# OpenCL compiles each size of FFT anew, so one case of each method must do.
IN_SINGLE = ["lyot", "nearfield", "sweep"] if os.environ["AIRY_DEVICE"] == "opencl" else NAMES
LOOSER = dict.fromkeys(("nearfield", "relay", "hubble"), 1e-7)
LOOSER |= {"resample": 1e-4, "vortex": 1e-3, "gaussian": 1e-3}


@pytest.mark.parametrize(
    ("name", "precision"),
    [(name, "double") for name in NAMES] + [(name, "single") for name in IN_SINGLE],
)
def test_a_case_holds(name, precision):
    options = ["--precision", precision, *["--intermediates"] * (name == "lyot")]
    found = run_system(*options, system=CASES / f"{name}.yaml")
    most = max(LOOSER.get(name, 1e-9), 1e-4 * (precision == "single"))
    for expected in open_verified(CASES / "expected" / f"{name}.fits"):
        ours = found[expected.name]
        part = 0 if expected.name.startswith("PLANE") else ...  # POPPY's phases have a ramp
        assert error(ours.data[part], expected.data[part if expected.data.ndim > 2 else ...]) < most
        for key, value in expected.header.copy(strip=True).items():
            assert ours.header[key] == (
                value if type(value) is str else pytest.approx(value, 1e-9, 0)
            )


def test_the_report_says_where_transforms_ran():
    run_system("--report", "report.json", system=CASES / "fqpm.yaml")
    assert report()["ffts_on"] == report()["matrices_on"] == os.environ["AIRY_DEVICE"]
