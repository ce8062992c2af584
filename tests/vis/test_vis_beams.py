"""Beams whose kernels the C tests do not reach, on each device."""

import os
from pathlib import Path

import numpy as np
import pytest
from conftest import (
    OBSPARAM,
    error,
    simulate,
    write_catalog,
    write_healpix_beam,
    write_obsparam,
    write_telescope,
)

ON_DEVICE = ["--device", os.environ["AIRY_DEVICE"]]
CHANNELS_HZ = [1.12e8, 1.27e8, 1.42e8]


def test_polybeam_is_its_chebyshev_series():
    """As hera_sim defines it. A uniform beam, with v = 1, has the same xx."""
    coefficients, index, hz = [0.3, -0.45, 0.27, -0.1], -0.7, np.array(CHANNELS_HZ)
    write_catalog("RA_ICRS Dec_ICRS Flux", [300], [-20], [2])
    Path("layout.csv").write_text("Name Number BeamID E N U\nA 0 0 0 0 0\nB 1 0 0 0 0.1")
    write_obsparam(time=OBSPARAM["time"] | {"Ntimes": 1})
    write_telescope("uniform")
    zenith = np.arccos(np.angle(simulate()[1, 0, 0]) * 299792458 / (0.2 * np.pi * hz[0]))
    keys = f"beam_coeffs: {coefficients}, spectral_index: {index}, ref_freq: 120000000"
    write_telescope(f"!AnalyticBeam {{class: hera_sim.beams.PolyBeam, {keys}}}")
    series = np.polynomial.Chebyshev(coefficients)
    power = (series(2 * np.sin(zenith / (hz / 1.2e8) ** index) - 1) / series(-1)) ** 2
    assert 0.05 < zenith < 1.5
    assert error(simulate(*ON_DEVICE)[0], power[:, None] * [1, 1, 0, 0]) < 1e-10


@pytest.mark.skipif(ON_DEVICE[1] == "cpu", reason="test_vis_pyuvsim.py covers the CPU")
def test_healpix_beam_matches_the_cpu():
    write_telescope(write_healpix_beam(2, "ring"))
    assert error(simulate(*ON_DEVICE), simulate("--device", "cpu")) < 1e-12
