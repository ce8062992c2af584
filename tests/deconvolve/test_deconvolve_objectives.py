"""The vectorial and confocal PSFs and the Wiener back projector, beside their formulas."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import airy
from deconvolving import deconvolve, distance, save
from scipy import ndimage, special
from scipy import signal as scipy_signal

DEVICE = ["--device", os.environ["AIRY_DEVICE"]]
ON_CPU = os.environ["AIRY_DEVICE"] == "cpu"
VOXEL = (0.25, 0.09, 0.11)
NA, NI = 1.4, 1.515


def saved_psf(kind, *options, size=9):
    save("in.tif", np.ones((6, 9, 9), "float32"), VOXEL)
    objective = ["--NA", NA, "--ni", NI, "--lambda", 520, "--size", size, "--nslice", 9]
    rest = ["--iterations", 1, "--save-psf", "psf.tif", *DEVICE]
    deconvolve("in.tif", "--psf", kind, *objective, *options, *rest)
    return tifffile.imread("psf.tif")


def intensity(radii, z, wavelength, ns, depth):
    """[z][radius], by the midpoint rule."""
    t = (np.arange(3000) + 0.5) / 3000 * np.arcsin(NA / NI)
    k, c, sine = 2e3 * np.pi / wavelength, np.cos(t), NI * np.sin(t) / ns
    cosine = np.sqrt(1 - sine**2 + 0j)
    ts, tp = 2 * NI * c / (NI * c + ns * cosine), 2 * NI * c / (ns * c + NI * cosine)
    path = depth * ns * cosine - (z[:, None] + depth * NI / ns) * NI * c
    wave = np.sqrt(c) * np.sin(t) * np.exp(1j * k * path)
    x = k * NI * np.outer(np.sin(t), radii)
    parts = ts + tp * cosine, np.sqrt(2) * tp * sine, ts - tp * cosine
    return sum(abs((wave * part) @ special.jv(n, x)) ** 2 for n, part in enumerate(parts))


def sampled(profile, depth):
    """`profile` gives [z][radius] at RADII."""
    steps = np.arange(-int(depth / VOXEL[0]) - 4, int(depth / VOXEL[0]) + 5)
    table = profile(steps * VOXEL[0])
    focus = 4 + table[4:-4, 0].argmax()
    points, weights = np.polynomial.legendre.leggauss(5)
    y, x = ((np.arange(-4, 5)[:, None] + points / 2) * side for side in VOXEL[1:])
    radii = np.hypot(y[:, :, None, None], x)
    planes = [np.interp(radii, RADII, row) for row in table[focus - 4 : focus + 5]]
    psf = np.einsum("zyjxi,j,i->zyx", planes, weights, weights)
    return psf / psf.sum()


RADII = np.arange(0, 1, 0.006)


@pytest.mark.skipif(not ON_CPU, reason="PSFs are drawn on the host")
@pytest.mark.parametrize(("ns", "depth"), [(NI, 0), (1.33, 3), (1.45, -2)])
def test_the_vectorial_psf(ns, depth):
    options = ["--ns", ns, f"--depth={depth}"] if depth else []
    expected = sampled(lambda z: intensity(RADII, z, 520, ns, abs(depth)), abs(depth))
    found = saved_psf("vectorial", *options)
    assert distance(found, expected[:: -1 if depth < 0 else 1]) < 1e-3
    assert depth or np.array_equal(found, found[::-1])


@pytest.mark.skipif(not ON_CPU, reason="PSFs are drawn on the host")
@pytest.mark.parametrize("pinhole", [1e-3, 1.2])
def test_the_confocal_psf(pinhole):
    def profile(z):
        count = np.arange(400) + 0.5  # a sunflower covers the disc evenly
        disc = 0.61 * pinhole * 0.52 / NA * np.sqrt(count / 400) * np.exp(2.399963j * count)
        places = abs(RADII[:, None] + disc)
        emission = [
            np.interp(places, RADII, row).mean(1) for row in intensity(RADII, z, 520, 1.36, 2)
        ]
        return intensity(RADII, z, 488, 1.36, 2) * emission

    options = ["--ns", 1.36, "--depth", 2, "--excitation", 488, "--pinhole", pinhole]
    assert distance(saved_psf("confocal", *options), sampled(profile, 2)) < 2e-3


def plain_wiener(y, h, iterations, alpha, background, periodic):
    def forward(x):
        if periodic:
            return ndimage.convolve(x, h, mode="wrap")
        return scipy_signal.fftconvolve(x, h, "valid")

    def back(v, kernel):
        if periodic:
            return ndimage.correlate(v, kernel, mode="wrap")
        return scipy_signal.fftconvolve(v, np.flip(kernel))

    spectrum = np.fft.fftn(np.fft.ifftshift(h))
    g = np.fft.fftshift(np.fft.ifftn((1 + alpha) * spectrum / (abs(spectrum) ** 2 + alpha)).real)
    floor, s = 1e-6 * y.mean(), back(np.ones(y.shape), h)
    x = np.full(s.shape, y.mean())
    for k in range(iterations):
        ratio = y / np.maximum(forward(x) + background, floor)
        gain = 1 + back(ratio - 1, g) if k else back(ratio, h) / np.maximum(s, 0.01)
        x = np.maximum(x * gain * (s > 0.01), floor)
    return x if periodic else x[tuple(slice(n // 2, -(n // 2)) for n in h.shape)]


def write_scene(symmetric):
    z, y, x = np.ogrid[-3:4, -4:5, -5:6]
    h = np.exp(-(z**2) / 4 - (y - (0 if symmetric else 0.5 * z)) ** 2 / 3 - x**2 / 5)
    rng = np.random.default_rng(3)
    light = ndimage.convolve((rng.random((9, 21, 26)) < 0.02) * 300.0, h) + 20
    save("psf.tif", h.astype("float32"))
    save("in.tif", rng.poisson(light).astype("uint16"))
    h = tifffile.imread("psf.tif").astype(float)
    return tifffile.imread("in.tif").astype(float), h / h.sum()


@pytest.mark.parametrize(
    ("symmetric", "edge"), [(True, "free"), (False, "free"), (False, "periodic")]
)
def test_the_wiener_iteration(symmetric, edge):
    y, h = write_scene(symmetric)
    run = ["in.tif", "--psf", "psf.tif", "--method", "wiener", "--edge", edge, *DEVICE]
    options = ["--alpha", 0.1, "--iterations", 3, "--background", 5] if symmetric else []
    found = deconvolve(*run, *options, "--report", "report.json")
    iterations = json.loads(Path("report.json").read_text())["iterations"]
    expected = plain_wiener(y, h, *((3, 0.1, 5) if symmetric else (5, 0.03, 0)), edge != "free")
    assert distance(found, expected) < 2e-5 and iterations == (3 if symmetric else 5)
    other = deconvolve(*run, *options, *([] if ON_CPU else ["--stream"]), ranks=ON_CPU and 3)
    np.testing.assert_array_equal(other, found)
    if not symmetric:
        op = f"deconvolve:psf=psf.tif,method=wiener,edge={edge}"
        airy("image", "in.tif", "--op", op, *DEVICE, "-o", "op.tif")
        np.testing.assert_array_equal(tifffile.imread("op.tif"), found)


@pytest.mark.skipif(not ON_CPU, reason="a device polls more seldom")
def test_a_stopped_wiener_run_resumes():
    write_scene(False)
    run = ["in.tif", "--psf", "psf.tif", "--method", "wiener", "--iterations", 3000, "--threads", 1]
    run += ["--alpha", 100]
    expected = deconvolve(*run)
    stop = f"kill -{signal.SIGTERM.value} $PPID"
    meddling = {
        "LD_PRELOAD": os.environ["AIRY_MEDDLE"],
        "MEDDLE_COMMAND": stop,
        "MEDDLE_LOOKS": "6",
    }
    airy("deconvolve", *run, "-o", "again.tif", env=os.environ | meddling, code=75)
    airy("deconvolve", *run, "-o", "again.tif", "--resume")
    np.testing.assert_array_equal(tifffile.imread("again.tif"), expected)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--psf psf.tif --method wiener --tv 0.001", "total variation"),
        ("--psf psf.tif --method wiener --alpha 0", "alpha"),
        ("--psf psf.tif --alpha 0.1", "--alpha applies only to --method wiener"),
        ("--psf widefield --NA 1 --ni 1.3 --lambda 500 --depth 3", "--psf vectorial or confocal"),
        ("--psf confocal --NA 1 --ni 1.3 --lambda 500", "needs --excitation"),
        ("--psf confocal --NA 1 --ni 1.3 --lambda 5,6 --excitation 4,5,6", "--excitation is"),
    ],
)
def test_refusals(line, words):
    write_scene(True)
    assert words in airy("deconvolve", "in.tif", *line.split(), "-o", "out.tif", code=2).stderr
