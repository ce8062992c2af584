"""Set-ups that peers get wrong are right, or are refused, on each device."""

import json
import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import (
    DIPOLE,
    JD,
    RUN,
    SITE,
    airy,
    error,
    header,
    open_strictly,
    random_sources,
    simulate,
    visibilities,
    write_catalog,
    write_obsparam,
    write_sky,
    write_telescope,
)
from scipy.integrate import quad
from scipy.special import j0, j1

ON_DEVICE = ["--device", os.environ["AIRY_DEVICE"], "--method", "matrix"]
HZ = 1.5e8
WAVELENGTH_M = 299792458 / HZ
ONCE = {
    "freq": {"freq_array": [HZ], "channel_width": 1e5},
    "time": {"time_array": [JD], "integration_time": 10.0},
}
DISH = "{type: airy, diameter: 14}"


def said(*options, code=0):
    """The warnings or the error of a run."""
    lines = airy(*RUN, "--overwrite", *ON_DEVICE, *options, code=code).stderr.splitlines()
    return "\n".join(line for line in lines if not line.startswith("airy: wrote"))


def result(*options):
    assert said(*options) == ""
    return visibilities()


def write_pair(east_m):
    Path("layout.csv").write_text(f"Name Number BeamID E N U\na 0 0 0 0 0\nb 1 1 {east_m} 0 0\n")


def place_sources(zenith_deg, azimuth_deg):
    """Of 1 Jy each, at the first time. Azimuth runs from east through north."""
    from astropy import units
    from astropy.coordinates import EarthLocation, SkyCoord
    from astropy.time import Time
    from astropy.utils import iers

    iers.conf.auto_download = False
    seen = SkyCoord(
        90 - np.array(azimuth_deg),
        90 - np.array(zenith_deg),
        unit="deg",
        frame="altaz",
        obstime=Time(JD, format="jd"),
        location=EarthLocation.from_geodetic(SITE[1], SITE[0], SITE[2] * units.m),
    ).icrs
    write_catalog("RA_ICRS Dec_ICRS Flux", seen.ra.deg, seen.dec.deg, np.ones(len(seen)))
    return seen


def sample_beam(path="beam.fits", gain=1, kind="ShortDipoleBeam", hz=(HZ,), **sampling):
    """`sampling` has an nside, or azimuths and zenith angles in degrees."""
    import pyuvdata

    if "nside" not in sampling:
        sampling = {
            "axis1_array": np.radians(sampling.get("azimuths", np.arange(0, 360, 5))),
            "axis2_array": np.radians(sampling.get("zeniths", np.arange(0, 91, 5))),
        }
    beam = getattr(pyuvdata, kind)().to_uvbeam(freq_array=np.array(hz), **sampling)
    beam.data_array = beam.data_array * gain
    beam.write_beamfits(path, clobber=True, run_check=False)
    return path


def write_map(kelvin, **model):
    """`kelvin` is [band][pixel]."""
    stokes = np.zeros((4, *np.shape(kelvin)))
    stokes[0], pixels = kelvin, stokes.shape[2]
    model.setdefault("hpx_inds", np.arange(pixels))
    model.setdefault("nside", round(np.sqrt(pixels / 12)))
    return write_sky(stokes, "K", frame="icrs", **model)


def test_the_file_says_that_xx_and_yy_add_up_to_stokes_i():
    place_sources([0.001], [20])
    write_obsparam(**ONCE)
    assert result()[0, 0, :2].sum() == pytest.approx(1)
    assert open_strictly().pol_convention == "sum"


def even_sky_jy(wavelengths):
    """xx of a 100 K sky between two 14 m dishes."""

    def ring(zenith):
        a = np.pi * 14 / WAVELENGTH_M * np.sin(zenith)
        fringe = j0(2 * np.pi * wavelengths * np.sin(zenith))
        return (2 * j1(a) / a) ** 2 * fringe * 2 * np.pi * np.sin(zenith)

    return 1.380649e-23 * 100 / WAVELENGTH_M**2 / 1e-26 * quad(ring, 0, np.pi / 2, limit=999)[0]


@pytest.mark.parametrize("wavelengths", [9, 15.9, 16.1, 31.9, 32.1, 146])
def test_a_map_must_resolve_the_longest_baseline_at_the_top_channel(wavelengths):
    write_pair(wavelengths * WAVELENGTH_M)
    write_telescope(DISH, DISH)
    band = {"freq": {"freq_array": [HZ / 2, HZ, HZ / 3], "channel_width": 1e5}}
    sources = write_map(np.full((1, 12 * 32**2), 100.0))
    write_obsparam(**ONCE | band, sources=sources)
    as_points = result("--pixels-as-points")
    text = said(code=2 if wavelengths > 32 else 0)
    if wavelengths <= 32:
        assert np.array_equal(visibilities(), as_points)
    if wavelengths <= 16:
        assert text == ""
        assert abs(as_points[1, 1, 0] - even_sky_jy(wavelengths)) < 1e-4 * even_sky_jy(0)
        return
    needed = {16.1: 64, 31.9: 64, 32.1: 128, 146: 512}[wavelengths]
    assert len(text.splitlines()) == 1
    assert re.search(f"baselines up to {16 * WAVELENGTH_M:.2f} m .* needs nside {needed};", text)
    write_obsparam(**ONCE | band, sources=sources, select={"ant_str": "auto"})
    assert said() == ""


@pytest.mark.parametrize("spectrum", ["flat", "full", "subband"])
def test_a_maps_blank_pixels_are_nan(spectrum):
    bands = {"flat": [HZ], "full": [1e8, HZ], "subband": [1e8, 1.2e8, 1.4e8, 1.7e8, 2e8]}[spectrum]
    model = {"spectral_type": spectrum} | ({"freq_array": bands} if spectrum != "flat" else {})
    if spectrum == "subband":
        model["freq_edge_array"] = [np.array(bands) - 1, np.array(bands) + 1]
    kelvin = np.random.default_rng(1).uniform(1, 9, (len(bands), 192))
    write_pair(2)

    def outcome(blank, **cuts):
        kelvin[len(bands) // 2, ::7] = blank
        write_obsparam(**ONCE, sources=write_map(kelvin, **model) | cuts)
        return said(code=0 if cuts or spectrum == "subband" else 2)

    for cuts in ({"non_nan": "any"}, *([{}] if spectrum == "subband" else [])):
        outcome(np.nan, **cuts)
        expected = visibilities()
        outcome(np.float32(-1.6375e30), **cuts)
        assert np.array_equal(visibilities(), expected)
    if spectrum != "subband":
        assert "blank value, which counts as NaN; 'non_nan: any'" in outcome(-1.63751e30)
    outcome(-1.6376e30, non_nan="any")
    assert visibilities()[0, 0, 0].real < -1e29


@pytest.mark.parametrize("lost", [slice(0, 2), slice(3, 5)])
def test_no_flux_is_made_up_beyond_a_sources_last_subband(lost):
    stokes, bands = np.zeros((4, 5, 30)), np.array([1, 1.1, 1.2, 1.45, 1.6]) * 1e8
    stokes[0] = 1
    model = {"spectral_type": "subband", "freq_array": bands, "freq_edge_array": [bands - 1, bands]}
    stokes[:, [0, 2, 4], 3] = np.nan  # which leaves it bands on both sides, and no polarisation
    write_obsparam(sources=write_sky(stokes, **model))
    assert "1 sources are NaN in some subbands" in said()
    stokes[0, lost, 17] = np.nan
    sources = write_sky(stokes, **model)
    assert "component 17: the flux is NaN outside" in said(code=2)
    write_obsparam(sources=sources | {"non_nan": "any"})
    assert said() == ""


@pytest.mark.parametrize(
    "beam",
    ["uniform", DISH, "{type: gaussian, sigma: 0.3}", "{class: PolyBeam, beam_coeffs: [1, -0.3]}"],
)
def test_a_polarised_sky_needs_polarised_beams(beam):
    stokes = np.array([2, 0.3, -0.5, 0])[:, None, None] * np.ones(30)
    write_obsparam(sources=write_sky(stokes))
    write_telescope(DIPOLE, beam)
    assert "has no real feed's response to Q, U and V; use" in said(code=2)
    assert "Q, U and V, as in pyuvsim" in said("--pol-angle", "pyuvsim")
    write_obsparam(sources={"catalog": "sky.skyh5"}, select={"antenna_nums": [1, 9]})
    assert said() == ""


def test_a_sky_that_never_rises_gets_a_warning():
    write_catalog("RA_ICRS Dec_ICRS Flux", [38], [89.3], [1])
    assert "no source is above the horizon at any time" in said()
    assert not visibilities().any()
    # Among many that never rise, one grazes the horizon for a few of a day's times.
    write_catalog("RA_ICRS Dec_ICRS Flux", range(600), [80] * 301 + [59.1] + [80] * 298, [1] * 600)
    day = {"start_time": JD, "integration_time": 1200.0, "Ntimes": 72}
    write_obsparam(**ONCE | {"time": day}, select={"bls": "[(1, 1)]"})
    risen = np.flatnonzero(result()[:, 0, 0])
    assert 0 < len(risen) < 4
    times = np.delete(header("time_array"), risen).tolist()
    write_obsparam(**ONCE | {"time": {"time_array": times, "integration_time": 1.0}})
    assert "no source is above the horizon" in said()


@pytest.mark.parametrize(
    ("sampling", "limit"),
    [
        ({"azimuths": np.arange(0, 361, 5)}, 2e-6),
        ({"azimuths": np.arange(-180, 181, 5)}, 2e-6),
        ({"azimuths": np.arange(2.5, 360, 5)}, 2e-6),
        ({"azimuths": np.linspace(0, 359, 72)}, 2e-6),
        ({"zeniths": np.arange(2.5, 90, 5)}, 3e-5),
        ({"zeniths": np.arange(5, 86, 5)}, 1e-4),
        ({"nside": 32}, 5e-4),
        ({"nside": 32, "ordering": "nested"}, 5e-4),
        ({"nside": 4, "kind": "UniformBeam"}, 1e-12),
    ],
    ids=lambda value: re.sub(r"\s+", " ", str(value))[:40],
)
def test_a_sampled_beam_is_its_formula_at_its_seam_the_zenith_and_the_horizon(sampling, limit):
    place_sources([39, 52, 25, 61, 0.01, 0.9, 2.5, 88.7], [0.3, -2.2, 178, -177, 50, 100, 200, 20])
    write_obsparam(**ONCE)
    formula = f"{{class: {sampling.get('kind', 'ShortDipoleBeam')}}}"
    write_telescope(formula, DIPOLE)
    expected = result()
    write_telescope(sample_beam(**sampling), DIPOLE, "peak_normalize: false")
    assert error(result(), expected) < limit


@pytest.mark.parametrize(
    ("sampling", "message"),
    [
        ({"azimuths": np.arange(0, 351, 5)}, "from 0 to 350 degrees in steps of 5, expected"),
        ({"azimuths": np.arange(0, 366, 5)}, "expected the full circle, ending from 355 to 360"),
        ({"azimuths": np.arange(0, 361, 5), "gain": np.linspace(1, 0.9, 73)}, "values differ"),
        ({"zeniths": np.arange(0, 81, 5)}, "run from 0 to 80 degrees"),
        ({"zeniths": np.arange(10, 91, 5)}, "run from 10 to 90 degrees"),
    ],
    ids=["open", "overlapping", "unequal ends", "no horizon", "no zenith"],
)
def test_a_grid_with_a_hole_or_two_values_is_refused(sampling, message):
    write_obsparam(**ONCE)
    write_telescope(sample_beam(**sampling))
    assert message in said(code=2)


@pytest.mark.parametrize("sampling", [{}, {"nside": 4}], ids=str)
def test_peak_scaling_can_be_turned_off(sampling):
    write_pair(20)
    write_obsparam(**ONCE)
    beams = sample_beam("one.fits", **sampling), sample_beam("weak.fits", 0.75, **sampling)
    write_telescope(*beams)
    assert re.search("one.fits peaks at .* weak.fits at .*peak_normalize: false", said())
    assert error(visibilities()[2], visibilities()[0]) < 1e-12
    write_telescope(*beams, "peak_normalize: false")
    found = result()
    assert error(found[2], 0.5625 * found[0]) < 1e-12


@pytest.mark.parametrize(("gain", "warns"), [(1.008, False), (1.012, True)])
def test_peaks_are_compared_at_the_jobs_channels(gain, warns):
    """Both beams brighten with frequency, but their files have other channels."""
    write_obsparam(**ONCE)
    for path, hz, own in (("a.fits", [1.3e8, 1.6e8], 1), ("b.fits", [1.45e8, 2e8], gain)):
        sample_beam(path, own * np.array(hz)[:, None, None] / HZ, hz=hz)
    write_telescope("a.fits", "b.fits", "freq_interp_kind: linear")
    assert ("both are scaled to 1" in said()) == warns


def observe_field(mount):
    """Writes real.uvh5 as pyuvdata phases a drift scan, and returns that."""
    write_telescope(*[f"{DISH[:-1]}, mount_type: {mount}}}"] * 2)
    write_obsparam(freq=ONCE["freq"])
    simulate()
    data = open_strictly()
    phase(data).write_uvh5("real.uvh5", clobber=True)
    write_telescope(DISH, DISH)
    return data


def phase(data, **rows):
    ra, dec = np.radians(random_sources()[:2])[:, 0]
    data.phase(ra=ra, dec=dec, cat_name="field", **rows)
    return data


def test_a_phased_drift_scan_gets_advice_that_works():
    real = observe_field("fixed")
    assert "is phased, but the output is unprojected; phase it" in said("--like", "real.uvh5")
    assert error(phase(open_strictly()).data_array, real.data_array) < 1e-8


def phase_last_row(head):
    head["phase_center_catalog/7/cat_type"] = np.bytes_("unprojected")
    head["phase_center_id_array"][:-1] = 7


def leave_entry_unused(head):
    phase_last_row(head)
    head["phase_center_id_array"][-1] = 7


def call_it(kind):
    def change(head):
        del head["phase_center_catalog/1/cat_type"]
        head["phase_center_catalog/1/cat_type"] = np.bytes_(kind)

    return change


def in_old_form(name, text):
    def change(head):
        del head["phase_center_catalog"]
        head[name] = np.bytes_(text)

    return change


def test_a_file_is_phased_if_any_of_its_rows_is():
    observe_field("fixed")
    entry = "phase_center_catalog/field"
    for change, phased in [
        (phase_last_row, True),
        (leave_entry_unused, False),
        (call_it("ephem"), True),
        (call_it("driftscan"), True),
        (in_old_form("phase_type", "phased"), True),
        (in_old_form("phase_type", "drift"), False),
        (in_old_form(entry, json.dumps({"cat_id": 1, "cat_type": "sidereal"})), True),
        (in_old_form(entry, json.dumps({"cat_id": 1, "cat_type": "unphased"})), False),
    ]:
        Path("changed.uvh5").write_bytes(Path("real.uvh5").read_bytes())
        with h5py.File("changed.uvh5", "a") as file:
            change(file["Header"])
        assert ("is phased" in said("--like", "changed.uvh5", "--dry-run")) == phased


@pytest.mark.parametrize("mount", ["alt-az", "equatorial", "x-y", "alt-az+nasmyth-l"])
def test_tracking_antennas_are_refused(mount):
    real = observe_field(mount)
    refusal = said("--like", "real.uvh5", code=2)
    assert f"mount_type {mount} in that file" in refusal and "stay at the zenith" in refusal
    assert len(refusal.splitlines()) == 1
    real.unproject_phase()
    real.write_uvh5("drift.uvh5")
    assert error(result("--like", "drift.uvh5"), real.data_array) < 1e-8

    with h5py.File("real.uvh5", "a") as file:
        del file["Header/mount_type"]
    assert "does not say whether A1 tracks" in said("--like", "real.uvh5", code=2)
    still = f"{DISH[:-1]}, mount_type: fixed}}"
    write_telescope(still, f"{DISH[:-1]}, mount_type: {mount}}}")
    assert f"A4 has the mount_type {mount} in telescope" in said("--like", "real.uvh5", code=2)
    write_telescope(still, DIPOLE)
    assert "phase it with pyuvdata" in said("--like", "real.uvh5")
