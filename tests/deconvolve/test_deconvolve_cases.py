"""The reference cases, with deconwolf's and NumPy's stored answers."""

import os
from pathlib import Path

import pytest
import tifffile
from deconvolving import deconvolve, distance

CASES = Path(os.environ["AIRY_CASES"]) / "image"
WIDEFIELD = (
    "widefield --NA 1.45 --ni 1.512 --lambda 461 --size 33 --nslice 21 --voxel 0.3x0.13x0.13"
)


def run(line):
    """The stored answers take a PSF's brightest voxel for its origin."""
    if "bars_psf" in line or "lattice_psf" in line:
        line += " --psf-origin peak"
    words = [CASES / word if (CASES / word).is_file() else word for word in line.split()]
    return deconvolve(*words, "--device", os.environ["AIRY_DEVICE"])


def expected(name):
    return tifffile.imread(CASES / f"expected/{name}.tif")


@pytest.mark.parametrize(
    ("line", "name", "step", "tolerance"),
    [
        ("dapi_001.tif --psf expected/psf_461.tif", "dapi_z0-40-10", 10, 1e-4),
        ("bars.tif --psf bars_psf.tif --method rl", "bars_rl_z0-32-8", 8, 1e-4),
        (
            "bars.tif --psf bars_psf.tif --method rl --edge periodic",
            "bars_periodic_z0-32-8",
            8,
            1e-4,
        ),
        ("bars.tif --psf bars_psf.tif --tv 0.002", "bars_tv_z0-32-8", 8, 1e-3),
        (
            "small.ome.tif --psf lattice_psf.tif --psf-background auto --iterations 10",
            "small_lattice",
            1,
            1e-4,
        ),
    ],
)
def test_a_case_matches(line, name, step, tolerance):
    assert distance(run(line)[::step], expected(name)) < tolerance


def test_each_channel_has_its_psf_and_background():
    psfs = "--psf expected/psf_461.tif --psf bars_psf.tif"
    found = run(f"hyperstack.tif {psfs} --background 1000,500 --iterations 10")
    assert distance(found[:, ::4], expected("hyperstack_z0-12-4")) < 1e-4


def test_the_widefield_psf_is_deconwolfs():
    found = run(f"dapi_001.tif --psf {WIDEFIELD} --save-psf psf.tif")
    assert distance(tifffile.imread("psf.tif"), expected("psf_461")) < 2e-3
    assert distance(found[::10], expected("dapi_z0-40-10")) < 2e-3


def test_a_psf_of_other_voxels_is_refused():
    with pytest.raises(AssertionError, match=r"0\.25 um along z"):
        run("small.ome.tif --psf psfgen1.tif")


@pytest.mark.parametrize(("name", "more"), [("vectorial", ""), ("confocal", "--excitation 488")])
def test_the_psfs_of_real_objectives_match(name, more):
    objective = "--NA 1.3 --ni 1.515 --ns 1.4 --depth 8 --lambda 520 --size 17 --nslice 13"
    run(f"small.ome.tif --psf {name} {more} {objective} --save-psf saved.tif")
    stored = tifffile.imread(CASES / f"next/expected/{name}.tif")
    assert distance(tifffile.imread("saved.tif"), stored) < 2e-3


def test_the_wiener_method_matches():
    found = run("dapi_001.tif --psf expected/psf_461.tif --method wiener")
    assert distance(found[20], tifffile.imread(CASES / "next/expected/wiener_z20.tif")) < 1e-4
