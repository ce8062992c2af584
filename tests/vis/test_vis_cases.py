"""The reference cases, whose answers are those of pyuvsim, astropy, OSKAR and DP3."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import (
    airy,
    error,
    header,
    open_strictly,
    simulate,
    visibilities,
    write_catalog,
    write_obsparam,
    write_telescope,
)

DEVICE = os.environ["AIRY_DEVICE"]
ON_DEVICE = ["--device", DEVICE]
CASES = Path(os.environ["AIRY_CASES"]) / "vis"


def run_case(name, *options, ranks=None):
    output = Path("out.uvh5").resolve()
    airy(
        "vis",
        f"{name}.yaml",
        "-o",
        output,
        "--overwrite",
        *ON_DEVICE,
        *(["--pixels-as-points"] if name == "gsm" else []),
        *options,
        ranks=ranks,
        cwd=CASES,
    )
    return visibilities()


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("name", ["mixed", "mwa", "hera", "gsm", "spline", "polarised", "gleam"])
def test_case_matches_pyuvsim(name, precision):
    options = [
        "--method",
        "matrix",
        "--precision",
        precision,
        "--pol-angle",
        "pyuvsim" if name == "polarised" else "iau",
    ]
    found = run_case(name, *options)
    expected = next((CASES / "expected").glob(f"{name}.*h5"))
    limit = 1e-4 if precision == "single" else 1e-5 if name == "polarised" else 1e-8
    # The azimuths of HERA's beam end half a step before 360 degrees, so pyuvsim wraps them wrongly.
    # Only the second time has bright sources near that seam.
    rows = slice(len(found) // 2 if name == "hera" else None)
    assert error(found[rows], visibilities(expected)[rows]) < limit
    assert error(found, visibilities(expected)) < max(limit, 1e-5)
    assert found.dtype == (np.complex64 if precision == "single" else np.complex128)
    with h5py.File(expected) as file:
        for key in {"ant_1_array", "ant_2_array", "time_array", "freq_array"} & set(file["Header"]):
            assert np.array_equal(header(key), file["Header"][key])
    open_strictly()
    assert np.array_equal(run_case(name, *options, ranks=3), found)


# On PoCL the others take ten seconds each.
@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize(
    "name", ["gsm", *(["mixed", "spline", "polarised", "gleam"] if DEVICE != "opencl" else [])]
)
def test_case_matches_pyuvsim_by_nufft(name, precision):
    angle = "pyuvsim" if name == "polarised" else "iau"
    options = ["--method", "nufft", "--precision", precision, "--pol-angle", angle]
    found = run_case(name, *options)
    limit = 1e-4 if precision == "single" else 1e-5 if name == "polarised" else 1e-7
    assert error(found, visibilities(CASES / f"expected/{name}.uvh5")) < limit
    if name == "gsm":
        assert np.array_equal(run_case(name, *options, ranks=3), found)


@pytest.mark.skipif(DEVICE != "cpu", reason="reading is the same on every device")
@pytest.mark.parametrize("spectrum", ["flat", "spectral_index", "subband"])
def test_gleam_is_read_as_pyradiosky_reads_it(spectrum):
    from pyradiosky import SkyModel

    table = CASES / "gleam_50srcs.vot"
    sky = SkyModel.from_gleam_catalog(table, spectral_type=spectrum, run_check=False)
    sky.write_skyh5("sky.skyh5", run_check=False)
    results = []
    for catalog in (str(table), "sky.skyh5"):
        write_obsparam(sources={"catalog": catalog, "spectral_type": spectrum, "non_nan": "all"})
        results.append(simulate())
    assert error(*results) < 1e-12


def test_a_source_polarised_north_shows_in_the_north_dipole():
    if DEVICE != "opencl":
        assert np.allclose(run_case("north", "--method", "nufft")[0, 0, :2], [0, 1], atol=1e-3)
    assert np.allclose(run_case("north")[0, 0, :2], [0, 1], atol=1e-3)
    assert np.allclose(run_case("north", "--pol-angle", "pyuvsim")[0, 0, :2], [1, 0], atol=1e-3)


def test_directions_and_sidereal_times_match_astropy():
    """With a wavelength of 2 pi m, the phase on a baseline of 1 m is a direction cosine."""
    rows = [f"A{i} {i} 0 {int(i == 1)} {int(i == 2)} {int(i == 3)}" for i in range(4)]
    Path("layout.csv").write_text("\n".join(["Name Number BeamID E N U", *rows]))
    write_telescope("uniform")
    for jd, lst, ra, dec, *toward in np.loadtxt(CASES / "expected/directions.txt").tolist():
        write_catalog("RA_ICRS Dec_ICRS Flux", [ra], [dec], [2])
        write_obsparam(
            freq={"freq_array": [299792458 / (2 * np.pi)], "channel_width": 1},
            time={"time_array": [jd], "integration_time": 1},
        )
        expected = np.exp(1j * np.array(toward)) * (toward[2] > 0)
        assert np.abs(simulate(*ON_DEVICE)[1:4, 0, 0] - expected).max() < 1e-11
        assert abs(header("lst_array")[0] - lst) < 1e-11


@pytest.mark.parametrize(
    ("name", "method"),
    [
        (name, method)
        for name in ("stations", "smeared", "gains", "screen", "gaussians")
        for method in ("matrix", "nufft")
        if (name, method) != ("screen", "nufft")
    ],
)
def test_a_tracked_case_matches_oskar_or_dp3(name, method):
    found = run_case(f"next/{name}", "--method", method)
    expected = np.loadtxt(CASES / f"next/expected/{name}.txt")[:, 4:].copy().view(complex)
    assert error(found.reshape(-1, 4), expected) < (2e-2 if name == "screen" else 5e-4)
    if DEVICE == "cpu":
        open_strictly()
        assert np.array_equal(run_case(f"next/{name}", "--method", method, ranks=3), found)
