"""A measured PSF leaves the image where it is, wherever its brightest voxel lies."""

import os

import numpy as np
import pytest
import tifffile
from conftest import airy
from deconvolving import deconvolve, distance, save
from scipy import ndimage

DEVICE = ["--device", os.environ["AIRY_DEVICE"]]
on_cpu = pytest.mark.skipif(DEVICE[1] != "cpu", reason="no device takes part")
PLACE = (8.2, 10, 11.7)


def bell(shape, centre):
    offsets = np.indices(shape).T - centre
    return (1000 * np.exp(-((offsets / [1.8, 1.4, 1.6]) ** 2).sum(-1) / 2)).T.astype("f4")


def noisy():
    psf = bell((13, 13, 15), (6, 6, 7))
    psf[7, 6, 8] = 1.01 * psf.max()
    return psf


def shift_of(result):
    return np.subtract(ndimage.center_of_mass(result), PLACE)


@pytest.fixture(autouse=True)
def bead():
    save("in.tif", bell((17, 21, 24), PLACE))


def test_no_channel_moves():
    psfs = [noisy(), bell((12, 12, 14), (5.5, 5.5, 6.5)), bell((16, 13, 15), (9.4, 5.7, 7.1))]
    psfs[2][1, 11, 2] = 900  # a second bead, which is no part of the core
    save("in.tif", np.stack([tifffile.imread("in.tif")] * 3, 1)[None])
    options = [word for i, psf in enumerate(psfs) for word in ("--psf", save(f"{i}.tif", psf))]
    found = deconvolve("in.tif", *options, *DEVICE, "--iterations", 10)
    assert found.max() > 3000
    for channel in range(3):
        assert abs(shift_of(found[:, channel])).max() < 0.1


@on_cpu
def test_the_shifted_psf_is_the_one_sampled_about_its_centre():
    psf = save("psf.tif", 100 + bell((18, 16, 17), (8.5, 7.3, 8.9)))
    deconvolve("in.tif", "--psf", psf, "--psf-background", 100, "--save-psf", "used.tif")
    used = tifffile.imread("used.tif")
    expected = bell(used.shape, np.array(used.shape) // 2)
    assert used.min() == 0 and distance(used, expected / expected.sum()) < 0.015


@on_cpu
def test_the_peak_is_the_origin_if_it_is_near_or_asked_for():
    peak = ["--psf-origin", "peak"]
    found = deconvolve("in.tif", "--psf", save("psf.tif", noisy()), *peak)
    np.testing.assert_allclose(shift_of(found), (1, 0, 1), atol=0.05)
    op = "deconvolve:psf=psf.tif,psf_origin=peak"
    airy("image", "in.tif", "--op", op, "-o", "chain.tif")
    np.testing.assert_array_equal(tifffile.imread("chain.tif"), found)
    near = ["in.tif", "--psf", save("psf.tif", bell((13, 13, 15), (6.2, 5.8, 7)))]
    np.testing.assert_array_equal(deconvolve(*near), deconvolve(*near, *peak))


@on_cpu
def test_a_psf_that_wraps_round_or_is_cut_off_is_refused():
    whole = bell((13, 13, 15), (6, 6, 7))
    for psf, axis in (
        (np.fft.ifftshift(whole), "z"),
        (np.roll(noisy(), -7, 2), "x"),  # whose brightest voxel is not the first
        (whole[:, :7], "y"),
    ):
        line = ["in.tif", "--psf", save("psf.tif", psf), "--psf-background", 0, "-o", "out.tif"]
        assert f"peak at an end of {axis}" in airy("deconvolve", *line, code=2).stderr
    deconvolve("in.tif", "--psf", save("flat.tif", np.ones((3, 3, 3), "f4")), "--psf-background", 0)
