"""Bad input exits 2 with one message that names the cause, and touches no file."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits
from conftest import (
    DIPOLE,
    JD,
    LAYOUT,
    OBSPARAM,
    airy,
    snapshot,
    write_beam,
    write_catalog,
    write_obsparam,
    write_sky,
    write_telescope,
)


def obsparam(**sections):
    return lambda: write_obsparam(**sections)


def telescope(*beams, more=""):
    return lambda: write_telescope(*beams, more=more)


def text(path, contents):
    return lambda: Path(path).write_text(contents)


def beam(change=lambda beam: None, channels=5, more="", **cards):
    def write():
        write_telescope(write_beam(change=change, channels=channels), more=more)
        with fits.open("beam.fits", mode="update") as file:
            file[0].header.update(cards)

    return write


def banded_sky(kind, mhz, cuts=None, nan=False):
    def write():
        stokes, hz = np.ones((4, len(mhz), 5)), np.array(mhz) * 1e6
        stokes[2, 0, 3] = np.nan if nan else 1
        sources = write_sky(
            stokes, spectral_type=kind, freq_array=hz, freq_edge_array=[hz - 1, hz + 1]
        )
        write_obsparam(sources=sources | (cuts or {}))

    return write


def cut_short(write, path):
    def cut():
        write()
        Path(path).write_bytes(Path(path).read_bytes()[:6000])

    return cut


def sky_in_watts():
    write_obsparam(sources=write_sky(np.ones((4, 1, 5))))
    with h5py.File("sky.skyh5", "a") as file:
        file["Data/stokes"].attrs["unit"] = "W"


def miscounted_sky():
    write_obsparam(sources=write_sky(np.ones((4, 1, 5))))
    with h5py.File("sky.skyh5", "a") as file:
        file["Header/Ncomponents"][()] = 4


def sources(**keys):
    return obsparam(sources=OBSPARAM["sources"] | keys)


def votable(body):
    return lambda: (text("sky.vot", f"<VOTABLE>{body}</VOTABLE>")(), sources(catalog="sky.vot")())


FAR_BAND = {"freq_array": [1.7e8], "channel_width": 1.0}

# Those that the specification lists, which also run on three ranks.
LISTED = {
    "missing file": (
        sources(catalog="gone.txt"),
        "obsparam.yaml:6: sources.catalog: no file 'gone.txt'",
    ),
    "missing beam file": (
        telescope("gone.fits"),
        "telescope.yaml:4: beam_paths.0: no file 'gone.fits'",
    ),
    "missing BeamID": (
        text("layout.csv", LAYOUT + "B 20 5 1 2 3"),
        "beam_paths lacks the BeamID 5, which B has",
    ),
    "unknown key": (
        sources(min_flx=1),
        "sources.min_flx is an unknown key; did you mean 'min_flux'?",
    ),
    "repeated antenna": (
        text("layout.csv", LAYOUT + "B 4 0 1 2 3"),
        "layout.csv:6: the antenna Number 4 is repeated",
    ),
    "outside the beam": (
        lambda: (beam()(), write_obsparam(freq=FAR_BAND)),
        "beam.fits: the channel freq = 170000000",
    ),
    "outside the subbands": (
        banded_sky("subband", [100, 110, 120, 130]),
        "sky.skyh5: the channel freq = 142000000",
    ),
    "not in the spectrum": (
        banded_sky("full", [112, 142]),
        "lacks the channel freq = 127000000 Hz",
    ),
    "NaN flux": (
        lambda: write_catalog("RA_ICRS Dec_ICRS Flux", [1], [2], ["nan"]),
        "sky.txt:2: a flux is NaN",
    ),
    "NaN band": (
        banded_sky("full", [112, 127, 142], {"non_nan": "all"}, True),
        "component 3: a flux is NaN",
    ),
    "NaN beam": (
        beam(lambda b: b.data_array.put(7, np.nan)),
        "beam.fits: at 100000000 Hz it holds NaN",
    ),
    "power beam": (
        beam(lambda b: b.efield_to_power()),
        "beam.fits: BTYPE is 'power', expected efield",
    ),
    "basis": (beam(lambda b: b.basis_vector_array.put(9, 0.5)), "beam.fits: BASISVEC holds 0.5"),
    "short of horizon": (
        beam(lambda b: b.select(axis2_inds=range(7))),
        "zenith angles (axis 2) run from 0 to 60",
    ),
    "short of circle": (
        beam(lambda b: b.select(axis1_inds=range(33))),
        "azimuths (axis 1) run from 0 to 320",
    ),
    "no baseline": (
        obsparam(select={"antenna_nums": [4], "no_autos": True}),
        "select leaves no baseline",
    ),
    "no source": (sources(min_flux=100), "sky.txt: min_flux"),
    "memory": (lambda: None, "of memory, but --memory is 1 KiB", "--memory", "1K"),
}

OTHERS = {
    "huge grid": (
        text("layout.csv", LAYOUT + "B 20 0 3e6 2e6 0"),
        "one unit of this job needs",
        "--method",
        "nufft",
    ),
    "seed alone": (lambda: None, "need --sefd", "--seed", "1"),
    "other VOTable": (votable("<TABLE/>"), "has no table with rows and a column GLEAM"),
    "cut VOTable": (votable("<TABLE><DATA>"), "sky.vot:1: mismatched tag"),
    "deep VOTable": (votable("<a>" * 64), "sky.vot:1: nested over 64 levels"),
    "FK4": (
        lambda: write_catalog("RA_B1950 Dec_B1950 Flux", [1], [2], [3]),
        "the frame of 'RA_B1950' is not supported",
    ),
    "decimal comma": (
        obsparam(time={"time_array": [JD, JD + 1], "integration_time": "10,7"}),
        "time.integration_time is '10,7', expected a number with no comma",
    ),
    "no RA": (votable('<TABLE><FIELD name="GLEAM"/><TR/></TABLE>'), "lacks GLEAM's column RAJ2000"),
    "mock": (
        sources(catalog="mock", mock_arrangement="zenith"),
        "mock catalogues are not supported",
    ),
    "pattern": (sources(catalog="fch*.skyh5"), "which matches no file"),
    "URL": (sources(catalog="file:///sky.txt"), "is a URL"),
    "ant_str": (obsparam(select={"ant_str": "1_(4"}), "select.ant_str cannot be read from ''"),
    "no such channel": (obsparam(select={"freq_chans": [3]}), "none of the 3 samples"),
    "no such row": (obsparam(select={"blt_inds": [20]}), "holds 20, expected 0 to 19"),
    "blt_order": (
        obsparam(ordering={"blt_order": ["baseline", "ant1"]}),
        "cannot sort by baseline and then ant1",
    ),
    "Moon": (telescope(more="world: moon"), "world is 'moon'"),
    "ZernikeBeam": (
        telescope("!AnalyticBeam {class: hera_sim.beams.ZernikeBeam}"),
        "ZernikeBeam', which is not supported",
    ),
    "MWA": (telescope("!UVBeam {filename: mwa_full_EE.h5}"), "write_beamfits"),
    "unlike feeds": (beam(lambda b: b.select(feeds=["x"])), "has other feeds than an earlier beam"),
    "projected beam": (beam(COORDSYS="orthoslant_zenith"), "which is not supported"),
    "too few for a cubic": (beam(channels=3), "cubic interpolation needs four"),
    "narrow buffer": (
        beam(more="select: {freq_buffer: 1000.0}"),
        "outside its range within freq_buffer",
    ),
    "unequal orders": (
        telescope(more="spline_interp_opts: {kx: 1, ky: 3}"),
        "expected one for both axes",
    ),
    "no diameter": (telescope("airy"), "beam_paths.0: expected a positive diameter"),
    "tiny dish": (
        telescope("{type: gaussian, diameter: 0.1}"),
        "this diameter gives the beam no width",
    ),
    "slanted dipole": (telescope(DIPOLE[:-1] + ", feed_angle: [1, 2]}"), "feeds point east"),
    "cut beam": (cut_short(beam(), "beam.fits"), "beam.fits is cut short"),
    "cut sky": (
        cut_short(banded_sky("full", [112]), "sky.skyh5"),
        "sky.skyh5 is not a whole HDF5 file",
    ),
    "sky unit": (sky_in_watts, "Data/stokes has the unit 'W'"),
    "sky count": (miscounted_sky, "has 5 components, but Header/Ncomponents is 4"),
    "declination": (
        lambda: write_catalog("RA_ICRS Dec_ICRS Flux", [1], [95], [1]),
        "sky.txt:2: the position is (1, 95)",
    ),
    "column": (
        lambda: write_catalog("RA_ICRS Dec_ICRS Flux Size", [1], [2], [3], [4]),
        "unknown column 'Size'",
    ),
    "position": (text("layout.csv", LAYOUT + "B 20 0 1 nan 3"), "layout.csv:6: N is 'nan'"),
    "no such antenna": (obsparam(select={"bls": "[(1, 5)]"}), "select.bls names the antenna 5"),
    "MJD": (
        obsparam(time={"time_array": [59000.5], "integration_time": 1}),
        "59000.5 is no Julian date",
    ),
    "MHz": (
        obsparam(freq={"start_freq": 1400, "channel_width": 1, "Nfreqs": 2}),
        "freq has a channel at 1400 Hz",
    ),
    "misplaced spectral index": (
        telescope("{type: gaussian, sigma: 0.3}", more="spectral_index: -1.5"),
        "spectral_index does not reach the GaussianBeam",
    ),
    "misplaced reference": (
        telescope("{class: PolyBeam, beam_coeffs: [1]}", more="ref_freq: 150000000.0"),
        "ref_freq does not reach the PolyBeam",
    ),
    "repeated time": (
        obsparam(time={"time_array": [JD, JD], "integration_time": 1}),
        "time.time_array holds",
    ),
    "too few keys": (obsparam(freq={"start_freq": 1e8, "Nfreqs": 3}), "freq needs freq_array, or"),
    "uneven band": (
        obsparam(freq={"start_freq": 1e8, "end_freq": 2e8, "channel_width": 3e7}),
        "a whole number",
    ),
    "Stokes product": (obsparam(polarization_array=[1]), "polarization_array is '1'"),
    "empty": (text("obsparam.yaml", ""), "obsparam.yaml:1: empty"),
}


@pytest.mark.parametrize(
    ("name", "ranks"),
    [*((name, None) for name in LISTED | OTHERS), *((name, 3) for name in LISTED)],
)
def test_refusal(name, ranks):
    write, message, *options = (LISTED | OTHERS)[name]
    write()
    for old in ("out.uvh5", "out.uvh5.partial", "out.uvh5.partial.state", "out.png"):
        Path(old).write_text("earlier work")
    before = snapshot()
    arguments = [
        "obsparam.yaml",
        "-o",
        "out.uvh5",
        "--plot",
        "out.png",
        "--overwrite",
        "--threads",
        "1",
    ]
    lines = airy("vis", *arguments, *options, ranks=ranks, code=2).stderr.splitlines()
    assert len(lines) == 1
    assert lines[0].startswith("airy: error: ")
    assert message in lines[0]
    assert snapshot() == before


def test_visibilities_that_overflow_are_an_error():
    write_catalog("RA_ICRS Dec_ICRS Flux", [0], [-89], [1e40])
    before = snapshot()
    result = airy("vis", "obsparam.yaml", "-o", "out.uvh5", "--precision", "single", code=1)
    assert "overflow single precision" in result.stderr
    assert snapshot() == before
