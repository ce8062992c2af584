"""Two ways of saying the same thing give the same visibilities."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.coordinates import Angle, SkyCoord
from astropy.io import fits
from astropy_healpix import HEALPix
from conftest import (
    DIPOLE,
    JD,
    LAYOUT,
    OBSPARAM,
    ROOT,
    airy,
    error,
    header,
    open_strictly,
    random_sources,
    simulate,
    visibilities,
    write_beam,
    write_catalog,
    write_obsparam,
    write_sky,
    write_telescope,
)


def test_files_saved_by_a_spreadsheet_and_a_windows_editor():
    expected = simulate()
    for name in ("layout.csv", "sky.txt"):
        rows = Path(name).read_text().upper().replace(" ", ";").replace(".", ",").split("\n")
        Path(name).write_bytes("\r\n".join(["\ufeffMy table;;", ";;", *rows]).encode())
    for name in ("obsparam.yaml", "telescope.yaml"):
        Path(name).write_bytes(("\ufeff" + Path(name).read_text()).replace("\n", "\r\n").encode())
    assert np.array_equal(simulate(), expected)


def test_tables_with_the_index_that_pandas_writes():
    expected = simulate()
    for name in ("layout.csv", "sky.txt"):
        rows = Path(name).read_text().replace(" ", ",").splitlines()
        Path(name).write_text("".join(f"{i or ''},{row}\n" for i, row in enumerate(rows)))
    assert np.array_equal(simulate(), expected)


def test_an_unsorted_layout_keeps_each_antenna_whole():
    expected = simulate()
    heading, *rows = LAYOUT.replace("A9", "Ångström").splitlines()
    Path("layout.csv").write_text("\n".join([heading, *rows[::-1]]))
    assert error(simulate(), expected) < 1e-13
    telescope = open_strictly().telescope
    assert (
        dict(zip(telescope.antenna_numbers, telescope.antenna_names, strict=True))[9] == "Ångström"
    )


def test_paths_are_tried_beside_the_file_that_names_them(folder, monkeypatch):
    write_telescope(write_beam())
    expected = simulate()
    Path("réglages 1").mkdir()
    for name in ("telescope.yaml", "beam.fits"):
        Path(name).rename(f"réglages 1/{name}")
    write_obsparam(
        telescope=OBSPARAM["telescope"] | {"telescope_config_name": "réglages 1/telescope.yaml"}
    )
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    airy("vis", folder / "obsparam.yaml", "-o", "out.uvh5")
    assert np.array_equal(visibilities(), expected)
    open_strictly()


def test_every_spelling_of_a_beam():
    write_telescope(write_beam())
    expected = simulate()
    for first, second, more in [
        ("{filename: beam.fits}", "{type: airy, diameter: 3}", ""),
        ("beam.fits", "airy", "diameter: 3"),
        (
            "!UVBeam {filename: [beam.fits], file_type: beamfits}",
            "{type: airy, diameter: 3}",
            "  7: missing.fits",
        ),
    ]:
        write_telescope(first, second, more)
        assert np.array_equal(simulate(), expected)


def test_the_beam_of_an_unselected_antenna_is_not_opened():
    write_obsparam(select={"antenna_nums": [1, 9]})
    expected = simulate()
    write_telescope(DIPOLE, "missing.fits")
    assert np.array_equal(simulate(), expected)


def test_beamfits_axes_and_feeds_in_other_terms():
    write_telescope(write_beam(), more="spline_interp_opts: {order: 1}")
    expected = simulate()
    with fits.open("beam.fits", mode="update") as file:
        file[0].data = np.roll(file[0].data[:, :, :, ::-1, ::-1], 18, axis=-1)
        file[0].header.update(FEEDLIST="[y, x]", FEEDANG="[0.25, 1.5]", MNTSTA="phased")
        file[0].header.update(CUNIT1="rad", CRVAL1=0.0, CRPIX1=19, CDELT1=np.pi / 18)
        file[0].header.update(CUNIT3="MHz", CRVAL3=160.0, CDELT3=-15.0)
    assert error(simulate(), expected) < 1e-12
    assert list(header("feed_angle")[0]) == [1.5, 0.25]
    assert header("mount_type")[0] == b"phased"


def test_many_channels_give_what_each_gives_alone():
    """A beam is then held as spline coefficients, and a worker sums them."""
    write_telescope(write_beam())
    write_catalog("RA_ICRS Dec_ICRS Flux", *random_sources(3000))
    write_obsparam(freq={"start_freq": 1e8, "end_freq": 1.6e8, "Nfreqs": 25})
    together = simulate()
    for channel in (0, 7, 12, 24):
        write_obsparam(freq={"freq_array": [1e8 + 2.5e6 * channel], "channel_width": 1.0})
        assert error(simulate(), together[:, [channel]]) < 1e-13


def test_catalogue_units_are_obeyed():
    ra, dec, flux = random_sources()
    write_catalog(
        "RA_ICRS Dec_ICRS Flux Frequency Spectral_Index", ra, dec, flux, [1.5e8] * 30, -flux
    )
    expected = simulate()
    heading = "RA_ICRS [rad] Dec_ICRS [deg] Flux [mJy] Frequency [MHz] Spectral_Index"
    write_catalog(heading, np.radians(ra), dec, flux * 1000, [150] * 30, -flux)
    assert error(simulate(), expected) < 1e-12


def test_galactic_points_new_and_old():
    expected = simulate()
    ra, dec, flux = random_sources()
    galactic = SkyCoord(ra, dec, unit="deg").galactic
    stokes = np.array([1000, 0, 0, 0])[:, None, None] * flux
    write_obsparam(sources=write_sky(stokes, "mJy", skycoord=galactic))
    assert error(simulate(), expected) < 1e-10
    with h5py.File("sky.skyh5", "a") as file:
        for new, old in (("l", "lon"), ("b", "lat"), ("frame", "frame")):
            file["Header"].move(f"skycoord/{new}", old)
        del file["Header/skycoord"]
    assert error(simulate(), expected) < 1e-10


@pytest.mark.parametrize("order", ["ring", "nested"])
def test_a_galactic_map_is_points_at_its_pixel_centres(order):
    pixels, brightness = np.arange(768), np.random.default_rng(1).uniform(-1, 9, 768)
    stokes = np.array([1, 0, 0, 0])[:, None, None] * brightness
    model = {"nside": 8, "hpx_inds": pixels, "hpx_order": order, "frame": "galactic"}
    write_obsparam(sources=write_sky(stokes, "Jy / sr", **model))
    found = simulate("--pixels-as-points")
    centres = SkyCoord(*HEALPix(8, order).healpix_to_lonlat(pixels), frame="galactic").icrs
    write_catalog(
        "RA_ICRS Dec_ICRS Flux", centres.ra.deg, centres.dec.deg, brightness * 4 * np.pi / 768
    )
    write_obsparam()
    assert error(found, simulate()) < 1e-10


@pytest.mark.parametrize("as_map", [False, True])
def test_galactic_q_and_u_count_from_galactic_north(as_map):
    pixels = np.arange(12)
    places = SkyCoord(*HEALPix(1).healpix_to_lonlat(pixels), frame="galactic")
    northward = places.directional_offset_by(0, Angle(1, "rad"))
    turn = np.exp(2j * places.icrs.position_angle(northward.icrs).rad)
    stokes = np.random.default_rng(2).uniform(-1, 1, (4, 3, 12))
    stokes[0], stokes[0, :, 5] = 3, -1
    model = {"spectral_type": "full", "freq_array": [1.12e8, 1.27e8, 1.42e8]} if as_map else {}
    stokes = stokes if as_map else stokes[:, :1]
    turned, linear = stokes.copy(), (stokes[1] + 1j * stokes[2]) * turn
    turned[1], turned[2] = linear.real, linear.imag

    def observe(values, *options, **keys):
        write_obsparam(sources=write_sky(values, **keys, **model) | {"non_negative": True})
        return simulate(*options)

    write_telescope(DIPOLE, DIPOLE)
    if as_map:
        keys = {"nside": 1, "hpx_inds": pixels, "frame": "galactic", "unit": "Jy / sr"}
        found = observe(stokes * 3 / np.pi, "--pixels-as-points", **keys)
    else:
        copied = observe(stokes, "--pol-angle", "pyuvsim", skycoord=places)
        found = simulate()
        assert error(copied, observe(stokes, "--pol-angle", "pyuvsim", skycoord=places.icrs)) < 1e-9
    assert error(found, observe(turned, skycoord=places.icrs)) < 1e-9


def test_a_streamed_sky_with_cuts_matches_its_text_form():
    ra, dec, flux = random_sources(500)
    bands = [142, 90, 112, 127]
    stokes = np.zeros((4, 4, 500))
    stokes[0] = [flux ** (mhz / 100) for mhz in bands]
    stokes[0, :, ::7] = np.nan
    cuts = {"non_nan": "all", "min_flux": 0.8}
    write_telescope(write_beam())
    write_catalog(
        "RA_ICRS Dec_ICRS " + " ".join(f"Flux_{mhz}_MHz" for mhz in bands), ra, dec, *stokes[0]
    )
    write_obsparam(sources={"catalog": "sky.txt"} | cuts)
    expected = simulate("--report", "report.json")
    assert (
        json.loads(Path("report.json").read_text())["sources"]
        == (stokes[0].min(axis=0) >= 0.8).sum()
    )
    write_obsparam(
        sources=write_sky(stokes, spectral_type="full", freq_array=np.array(bands) * 1e6 + 0.5)
        | cuts
    )
    assert error(simulate(ranks=3), expected) < 1e-12
    assert error(simulate("--memory", "200K"), expected) < 1e-12


def test_surplus_keys_are_ranked_and_warned_of():
    write_obsparam(
        time={"start_time": JD, "end_time": JD + 0.25, "Ntimes": 3, "integration_time": 10}
    )
    result = airy("vis", "obsparam.yaml", "-o", "out.uvh5")
    assert "warning: obsparam.yaml:" in result.stderr
    assert (
        "time.integration_time is 10, but the keys that rank above it give 10800" in result.stderr
    )
    assert list(np.unique(header("time_array"))) == [JD, JD + 0.125, JD + 0.25]


def test_times_are_sorted_with_their_lengths():
    write_obsparam(time={"time_array": [JD + 0.5, JD], "integration_time": [20, 10]})
    simulate()
    assert list(header("time_array")[[0, -1]]) == [JD, JD + 0.5]
    assert list(header("integration_time")[[0, -1]]) == [10, 20]


def test_another_earth_orientation_table():
    """A UT1 that is 0.5 s ahead turns the Earth that much further."""
    expected = simulate()
    sidereal = header("lst_array")
    assert np.array_equal(simulate("--eop", ROOT / "src/vis/sky/eop.txt"), expected)
    np.savetxt("eop.txt", np.loadtxt(ROOT / "src/vis/sky/eop.txt") + np.array([0, 0, 0, 0.5]))
    simulate("--eop", "eop.txt")
    assert np.allclose(header("lst_array") - sidereal, np.pi / 86164.1, rtol=1e-6, atol=0)
    Path("eop.txt").write_text("50000 0 0 0\n50001 0 0 0\n")
    result = airy("vis", "obsparam.yaml", "--dry-run", "--eop", "eop.txt", code=2)
    assert "lies outside the Earth orientation table, MJD 50000 to 50001" in result.stderr
