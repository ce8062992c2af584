"""What `airy optics` asks of a card, and when `--device auto` takes one."""

import re

import numpy as np
import pytest
from astropy.io import fits
from conftest import airy
from counting import counts_of, counts_of_bench
from propagating import optic, write_system

CIRCLE, STOP = optic("CircularAperture", radius="1 m"), optic("CircularAperture", radius="0.8 m")
DETECTOR = optic("Detector", pixelscale="40 mas", fov_pixels=64)


def write_zernike_sweep(points, *more, **keys):
    rows = [
        [f"{c:.1f} nm" for c in row] for row in np.random.default_rng(1).normal(0, 9, (points, 22))
    ]
    wfe = optic("ZernikeWFE", name="wfe", radius="1 m", coefficients=rows[0])
    write_system(
        CIRCLE, wfe, *more, DETECTOR, **{"npix": 1024, "sweep": [{"wfe.coefficients": rows}]} | keys
    )


def each_further_point(*more, **keys):
    """The difference between two sweeps leaves out what is done once."""
    counts = []
    for points in (10, 40):
        write_zernike_sweep(points, *more, **keys)
        counts.append(counts_of("optics", "in.yaml", "-o", "a.h5", "--overwrite", null=True))
    return {key: (counts[1][key] - counts[0][key]) / 30 for key in counts[0] if key != "kernels"}


def test_a_zernike_sweep_sends_only_its_coefficients():
    counts = each_further_point()
    assert counts["pinned_upload_bytes"] + counts["pageable_upload_bytes"] < 10_000
    assert counts["launches"] + counts["products"] < 25


@pytest.mark.parametrize("more", [[], [optic("CircularOcculter", radius="0.3 arcsec"), STOP]])
def test_a_point_comes_back_in_one_pinned_download(more):
    counts = each_further_point(
        *more, npix=256, wavelength={"start": "1 um", "stop": "2 um", "count": 12}
    )
    assert counts["pinned_downloads"] == 1 and counts["pageable_downloads"] == 0
    assert counts["waits"] < 4


@pytest.mark.parametrize(("precision", "size"), [("double", 16), ("single", 8)])
def test_a_batch_of_lines_stays_in_the_cache(precision, size):
    counts = counts_of_bench("optics system=fresnel npix=1024 wavelengths=1", precision, null=True)
    assert 15e6 < counts["fft_bytes"] / 2 / counts["ffts"] <= 16e6
    # Each pass's first chirp is part of its load.
    assert counts["kernels"]["chirp_lines"]["items"] * size < 0.85 * counts["fft_bytes"] / 2


@pytest.mark.parametrize("normalize", ["first", "exit_pupil"])
def test_sums_on_the_card_have_the_bits_of_those_between_ranks(normalize):
    band = {"start": "1 um", "stop": "2 um", "count": 6}
    write_zernike_sweep(
        1,
        optic("CircularOcculter", radius="0.3 arcsec"),
        STOP,
        npix=32,
        wavelength=band,
        normalize=normalize,
    )
    for ranks in (None, 3):
        airy("optics", "in.yaml", "-o", f"{ranks}.fits", "--device", "cuda", ranks=ranks)
    assert np.array_equal(fits.getdata("None.fits"), fits.getdata("3.fits"))


def device_of_auto():
    return re.search(r"device: +(\w+)", airy("optics", "in.yaml", "--dry-run").stdout)[1]


@pytest.mark.parametrize(
    ("npix", "points", "device"), [(2048, 1000, "cuda"), (2048, 9, "cpu"), (64, 1000, "cpu")]
)
def test_auto_takes_a_card_only_for_a_sweep_that_gains(npix, points, device):
    write_zernike_sweep(points, npix=npix, wavelength={"start": "1 um", "stop": "2 um", "count": 9})
    assert device_of_auto() == device
