"""Each analytic beam against its closed form, and HEALPix beams, on each device."""

import os
from pathlib import Path

import numpy as np
import pytest
from conftest import (
    DIPOLE,
    OBSPARAM,
    error,
    simulate,
    write_catalog,
    write_healpix_beam,
    write_obsparam,
    write_telescope,
)
from scipy.special import j1

ON_DEVICE = ["--device", os.environ["AIRY_DEVICE"]]
CHANNELS_HZ = np.array([1.12e8, 1.27e8, 1.42e8])
LIGHT_SPEED = 299792458
SERIES = [0.3, -0.45, 0.27, -0.1]


def scalar(v):
    return np.full((2, 2), v / np.sqrt(2))


def disc(diameter, zenith, hz):
    a = np.pi * diameter * np.sin(zenith) * hz / LIGHT_SPEED
    return scalar(2 * j1(a) / a)


def dipoles(zenith, azimuth):
    """East, then north."""
    up, cosine, sine = np.cos(zenith), np.cos(azimuth), np.sin(azimuth)
    return np.array([[up * cosine, -sine], [up * sine, cosine]])


def polybeam(zenith, hz):
    series = np.polynomial.Chebyshev(SERIES)
    return np.eye(2) * series(2 * np.sin(zenith / (hz / 1.2e8) ** -0.7) - 1) / series(-1)


# The Jones matrix at a zenith angle, an azimuth and a frequency, as docs/vis.md gives it.
RESPONSES = {
    "class: UniformBeam": lambda z, a, hz: scalar(1),
    "class: AiryBeam, diameter: 3.0": lambda z, a, hz: disc(3, z, hz),
    "class: AiryBeam, diameter: 900.0": lambda z, a, hz: disc(900, z, hz),  # past the table
    "class: GaussianBeam, sigma: 0.6, spectral_index: -0.8, reference_frequency: 130000000": (
        lambda z, a, hz: scalar(np.exp(-0.5 * (z / 0.6 / (hz / 1.3e8) ** -0.8) ** 2))
    ),
    "class: ShortDipoleBeam": lambda z, a, hz: dipoles(z, a),
    "class: ShortDipoleBeam, x_orientation: north": lambda z, a, hz: dipoles(z, a)[::-1],
    f"class: hera_sim.beams.PolyBeam, beam_coeffs: {SERIES}, spectral_index: -0.7, "
    "ref_freq: 120000000": lambda z, a, hz: polybeam(z, hz),
}


@pytest.mark.parametrize("keys", RESPONSES)
def test_an_analytic_beam_is_its_closed_form(keys):
    """Antenna A has the beam. The others have dipoles, and their phases give the direction."""
    write_catalog("RA_ICRS Dec_ICRS Flux", [330], [-12], [2])
    rows = ["A 0 0 0 0 0", "O 1 1 0 0 0", "E 2 1 1 0 0", "N 3 1 0 1 0"]
    Path("layout.csv").write_text("\n".join(["Name Number BeamID E N U", *rows]))
    pairs = "[(0, 1), (1, 2), (1, 3)]"
    write_obsparam(time=OBSPARAM["time"] | {"Ntimes": 1}, select={"bls": pairs})
    write_telescope(f"!AnalyticBeam {{{keys}}}", DIPOLE)
    found = simulate(*ON_DEVICE)
    east, north = np.angle(found[1:, 0, 0]) * LIGHT_SPEED / (2 * np.pi * CHANNELS_HZ[0])
    zenith, azimuth = np.arcsin(np.hypot(east, north)), np.arctan2(north, east)
    assert 0.2 < zenith < 1.5 and abs(np.sin(4 * azimuth)) > 0.1
    jones = np.array([RESPONSES[keys](zenith, azimuth, hz) for hz in CHANNELS_HZ])
    products = jones @ dipoles(zenith, azimuth).T
    assert error(found[0], products.reshape(-1, 4)[:, [0, 3, 1, 2]]) < 1e-9


@pytest.mark.skipif(ON_DEVICE[1] == "cpu", reason="test_vis_pyuvsim.py covers the CPU")
def test_healpix_beam_matches_the_cpu():
    write_telescope(write_healpix_beam(2, "ring"))
    assert error(simulate(*ON_DEVICE), simulate("--device", "cpu")) < 1e-12
